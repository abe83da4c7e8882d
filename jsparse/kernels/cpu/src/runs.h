// Copying runs of consecutive entries, most of which are short.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>
#include <vector>

#include "kernel.h"
#include "rows.h"

namespace jsparse {

// Calls body(i) for i in [0, count), and if `room` allows for a few more. A fixed overshoot spares
// short runs a mispredicted branch; the next run writes over it.
template <class Body>
JSPARSE_INLINE void Overshooting(int64_t count, int64_t room, const Body& body) {
  constexpr int64_t kStep = 16;
  if (count + kStep > room) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  int64_t first = 0;
  do {
#pragma omp simd
    for (int64_t i = 0; i < kStep; ++i) body(first + i);
    first += kStep;
  } while (first < count);
}

// A count that does not fit is reported as the largest, which no capacity holds.
inline int32_t Saturated(int64_t count) {
  return static_cast<int32_t>(Min(count, std::numeric_limits<int32_t>::max()));
}

// Turns the lengths in offsets[1...n] into offsets that stop at `room`. Returns the lengths' sum.
inline int64_t Accumulate(int32_t* offsets, int64_t n, int64_t room) {
  int64_t total = offsets[0] = 0;
  for (int64_t i = 1; i <= n; ++i) offsets[i] = static_cast<int32_t>(Min(total += offsets[i], room));
  return total;
}

inline void FillFrom(const Pool& pool, const Buffer& buffer, int64_t first, int64_t value) {
  int32_t* rest = buffer.as<int32_t>() + first;
  pool.ForRange(buffer.size() - first, 1 << 16, [=](int64_t begin, int64_t end) {
    std::fill(rest + begin, rest + end, static_cast<int32_t>(value));
  });
}

}  // namespace jsparse
