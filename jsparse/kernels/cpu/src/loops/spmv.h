// A @ vector, four entries at a time. Wider gathers are no faster, and waste more on short rows.
#pragma once

#include "../loops.h"
#include "simd.h"

namespace jsparse::JSPARSE_ISA {

// The columns of the rows [begin, end) must be in range.
template <class T>
void SpmvRows(const Spmm& job, int64_t begin, int64_t end) {
  using Sum = Accumulator<T>;
  using V = Vector<Sum, 4>;
  const Rows rows = job.rows;
  const int32_t* cols = rows.cols;
  const Sum* values = static_cast<const Sum*>(job.values);
  const T* vector = static_cast<const T*>(job.dense);
  Sum* out = static_cast<Sum*>(job.out);
  const auto terms = [=](int64_t at) __attribute__((always_inline)) {
    const T gathered[] = {vector[cols[at]], vector[cols[at + 1]], vector[cols[at + 2]],
                          vector[cols[at + 3]]};
    return Load<4>(values + at) * Load<4>(gathered);
  };
  const int64_t last = rows.Start(end);
  const auto lanes = LaneNumbers<decltype(V{} < V{})>();
  for (int64_t row = begin, at = rows.Start(begin); row < end; ++row) {
    const int64_t stop = Max(at, Min(rows.offsets[row + 1], last));
    V sum = {};
    for (; at + 8 < stop; at += 8) sum += terms(at) + terms(at + 4);
    if (at + 4 < stop) sum += terms(at), at += 4;
    // The last few are taken under a mask, since a loop over them would be mispredicted.
    if (__builtin_expect(at + 4 <= last, 1)) {
      sum += lanes < static_cast<int32_t>(stop - at) ? terms(at) : V{};
    } else {
      for (; at < stop; ++at) sum[0] += values[at] * Load<1>(vector + cols[at])[0];
    }
    at = stop;
    out[row] = (sum[0] + sum[2]) + (sum[1] + sum[3]);
  }
}

}  // namespace jsparse::JSPARSE_ISA
