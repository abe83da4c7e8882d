// A parallel, stable radix sort of unsigned words by a range of their bits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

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
  constexpr int kMostBits = 11;
  const int widest = std::min(kMostBits, BitsBelow<uint64_t>(size));
  const int passes = CeilDiv(high - low, widest), bits = CeilDiv(high - low, passes);
  const uint32_t mask = (1u << bits) - 1;
  Word *from = words, *to = spare;
  for (int shift = low; shift < high; shift += bits) {
    uint32_t next[1 << kMostBits];
    std::fill_n(next, mask + 1, 0);
    for (int64_t i = 0; i < size; ++i) ++next[uint32_t(from[i] >> shift) & mask];
    for (uint32_t digit = 0, total = 0; digit <= mask; ++digit) {
      total += std::exchange(next[digit], total);
    }
    for (int64_t i = 0; i < size; ++i) to[next[uint32_t(from[i] >> shift) & mask]++] = from[i];
    std::swap(from, to);
  }
  if (from != words) std::copy_n(from, size, words);
}

// Sorts `words` into `sorted` under the same conditions, and overwrites `words`.
// One pass on the leading digit leaves buckets that are sorted in cache, each by one thread.
template <class Word>
void RadixSort(Word* words, Word* sorted, int64_t size, int low, int high, const Pool& pool) {
  const int bits = std::clamp(BitsBelow<uint64_t>(size) - 12, 0, std::min(11, high - low));
  const int shift = bits ? high - bits : 0;
  const uint32_t buckets = 1u << bits;
  const auto bucket_of = [=](Word word) { return uint32_t(word >> shift) & (buckets - 1); };

  const Chunks chunks = Chunks::OfAtLeast(1 << 14, size, 4 * pool.threads());
  std::vector<uint32_t> next(chunks.count * buckets), starts(buckets + 1);
  pool.For(chunks.count, [&](int64_t chunk) {
    uint32_t* counts = &next[chunk * buckets];
    for (int64_t i = chunks.begin(chunk), end = chunks.end(chunk); i < end; ++i) {
      ++counts[bucket_of(words[i])];
    }
  });
  for (uint32_t bucket = 0, total = 0; bucket < buckets; starts[++bucket] = total) {
    for (int64_t chunk = 0; chunk < chunks.count; ++chunk) {
      total += std::exchange(next[chunk * buckets + bucket], total);
    }
  }
  pool.For(chunks.count, [&](int64_t chunk) {
    uint32_t* places = &next[chunk * buckets];
    for (int64_t i = chunks.begin(chunk), end = chunks.end(chunk); i < end; ++i) {
      sorted[places[bucket_of(words[i])]++] = words[i];
    }
  });
  pool.For(buckets, [&](int64_t bucket) {
    const int64_t begin = starts[bucket];
    SortInCache(sorted + begin, words + begin, starts[bucket + 1] - begin, low, high - bits);
  });
}

}  // namespace jsparse
