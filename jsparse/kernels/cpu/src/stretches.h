// Finds consecutive indices, whose values can be moved in vectors.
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

}  // namespace jsparse
