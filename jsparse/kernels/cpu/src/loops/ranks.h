// Sorting a row's distinct keys without branches: a key's place is the number of keys below it.
#pragma once

#include "../loops.h"
#include "simd.h"

namespace jsparse::JSPARSE_ISA {

template <int Vectors>
JSPARSE_INLINE void PlaceByRank(const int32_t* keys, const int32_t* items, int64_t size,
                                int64_t first, int32_t* sorted_keys, int32_t* sorted_items) {
  constexpr int kWidth = kLanes<float>;
  Vector<int32_t, kWidth> own[Vectors], below[Vectors] = {};
  for (int v = 0; v < Vectors; ++v) own[v] = LoadRaw<kWidth>(keys + first + v * kWidth);
  for (int64_t i = 0; i < size; ++i) {
    for (int v = 0; v < Vectors; ++v) below[v] = keys[i] < own[v] ? below[v] + 1 : below[v];
  }
  int32_t rank[Vectors * kWidth];
  for (int v = 0; v < Vectors; ++v) Store(rank + v * kWidth, below[v]);
  for (int64_t i = 0, count = Min(Vectors * kWidth, size - first); i < count; ++i) {
    sorted_keys[rank[i]] = keys[first + i], sorted_items[rank[i]] = items[first + i];
  }
}

inline void SortByRank(const int32_t* keys, const int32_t* items, int64_t size,
                       int32_t* sorted_keys, int32_t* sorted_items) {
  constexpr int kWidth = kLanes<float>;
  int64_t first = 0;
  for (; size - first > 2 * kWidth; first += 4 * kWidth) {
    PlaceByRank<4>(keys, items, size, first, sorted_keys, sorted_items);
  }
  if (size - first > kWidth) {
    PlaceByRank<2>(keys, items, size, first, sorted_keys, sorted_items);
  } else if (size > first) {
    PlaceByRank<1>(keys, items, size, first, sorted_keys, sorted_items);
  }
}

// Counts the keys below in a bitmap of them, which is clear before and after.
inline void SortByBitmap(const int32_t* keys, const int32_t* items, int64_t size,
                         const Bitmap& bitmap, int32_t* sorted_keys, int32_t* sorted_items) {
  uint64_t* words = bitmap.words;
  int32_t* before = bitmap.before;
  for (int64_t i = 0; i < size; ++i) words[keys[i] >> 6] |= uint64_t{1} << (keys[i] & 63);
  int32_t count = 0;
  for (int64_t word = 0, n_words = bitmap.n_words; word < n_words; ++word) {
    before[word] = count;
    count += __builtin_popcountll(words[word]);
  }
  for (int64_t i = 0; i < size; ++i) {
    const int32_t key = keys[i];
    const uint64_t lower = words[key >> 6] & ((uint64_t{1} << (key & 63)) - 1);
    const int32_t rank = before[key >> 6] + __builtin_popcountll(lower);
    sorted_keys[rank] = key, sorted_items[rank] = items[i];
  }
  __builtin_memset(words, 0, bitmap.n_words * sizeof *words);
}

}  // namespace jsparse::JSPARSE_ISA
