// A stable radix sort of unsigned words by a range of their bits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "pool.h"

namespace jsparse {

// The bits needed to write any number below `bound`.
template <class Word>
int BitsBelow(Word bound) {
  int bits = 0;
  for (Word largest = bound ? bound - 1 : 0; largest; largest >>= 1) ++bits;
  return bits;
}

// Sorts `words` by bits [low, high), least significant digit first. `spare` is overwritten.
// Bits below `low` must already rise, and bits from `high` on must all agree.
template <class Word>
void SortInCache(Word* words, Word* spare, int64_t size, int low, int high) {
  if (high <= low) return;
  if (size < 48) return std::sort(words, words + size);
  constexpr int kMostBits = 12;
  const int widest = std::min(kMostBits, BitsBelow<uint64_t>(size));
  const int passes = CeilDiv(high - low, widest), bits = CeilDiv(high - low, passes);
  const uint32_t mask = (1u << bits) - 1;
  Word *from = words, *to = spare;
  for (int shift = low; shift < high; shift += bits) {
    uint32_t next[1 << kMostBits];
    std::fill_n(next, mask + 1, 0);
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) ++next[uint32_t(from[i] >> shift) & mask];
    for (uint32_t digit = 0, total = 0; digit <= mask; ++digit) {
      total += std::exchange(next[digit], total);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) to[next[uint32_t(from[i] >> shift) & mask]++] = from[i];
    std::swap(from, to);
  }
  if (from != words) std::copy_n(from, size, words);
}

}  // namespace jsparse
