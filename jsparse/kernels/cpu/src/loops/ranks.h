// Sorting a short row without branches: a key's place is the number of keys below it.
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
  if (size - first > kWidth) return PlaceByRank<2>(keys, items, size, first, sorted_keys, sorted_items);
  if (size > first) PlaceByRank<1>(keys, items, size, first, sorted_keys, sorted_items);
}

}  // namespace jsparse::JSPARSE_ISA
