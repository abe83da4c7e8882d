// Indices are read a stretch at a time. If they are consecutive, their values move in vectors.
#pragma once

#include <cstdint>

namespace jsparse {

constexpr int64_t kStretch = 16;

// Whether the next indices are consecutive and in range, as they are inside a long picked row.
inline bool IsStretch(const int32_t* index, int64_t size) {
  const int64_t first = index[0];
  if (index[kStretch - 1] != first + kStretch - 1) return false;
  uint32_t differs = 0;
#pragma omp simd reduction(| : differs)
  for (uint32_t k = 0; k < kStretch; ++k) differs |= uint32_t(index[k]) ^ (uint32_t(first) + k);
  return !differs && first >= 0 && first + kStretch <= size;
}

// Asks for the items that a later stretch of `index[at:end]` picks, unless all `size` of them fit in
// the cache. A wild address does no harm to a prefetch.
__attribute__((always_inline)) inline void PrefetchStretch(const int32_t* index, int64_t at,
                                                           int64_t end, const void* items,
                                                           int64_t size, int64_t bytes) {
  constexpr int64_t kAhead = 6 * kStretch, kCachedBytes = 1 << 20;
  if (size * bytes < kCachedBytes || at + kAhead + kStretch > end) return;
  for (int64_t k = 0; k < kStretch; ++k) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(items) + index[at + kAhead + k] * bytes;
    __builtin_prefetch(reinterpret_cast<const void*>(address));
  }
}

}  // namespace jsparse
