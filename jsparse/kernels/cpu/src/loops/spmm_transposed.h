// A.T @ dense without transposing A: a task owns a range of A's columns, reads every entry
// and adds those that fall in its range. Each output is thus summed in A's row order.
#pragma once

#include "../loops.h"
#include "simd.h"

namespace jsparse::JSPARSE_ISA {

template <int Lanes, class Sum, class T>
JSPARSE_INLINE void AddScaledRow(Sum* to, Sum value, const T* from, int64_t width) {
  // Read before the loop writes to the lanes that it overlaps.
  const int64_t last = width - Lanes;
  const auto tail = Load<Lanes>(to + last) + value * Load<Lanes>(from + last);
  for (int64_t i = 0; i < last; i += Lanes) {
    Store(to + i, Load<Lanes>(to + i) + value * Load<Lanes>(from + i));
  }
  Store(to + last, tail);
}

template <class T, int Lanes>
void ScatterColumns(const Spmm& job, int64_t begin, int64_t end) {
  using Sum = Accumulator<T>;
  const int64_t ahead = job.prefetch / 2;
  const Rows rows = job.rows;
  const int64_t width = job.width, count = rows.Count();
  const Sum* values = static_cast<const Sum*>(job.values);
  const T* dense = static_cast<const T*>(job.dense);
  Sum* out = static_cast<Sum*>(job.out);
  const int64_t bytes = (end - begin) * width * sizeof(Sum);
  __builtin_memset(out + begin * width, 0, bytes);

  int32_t row_of[kBlock + kBlockSlack], owned[kBlock];
  for (int64_t first = 0, row = 0; first < count; first += kBlock) {
    const int64_t size = Min(kBlock, count - first);
    row = rows.Expand(row, first, size, row_of);
    const int32_t* cols = rows.cols + first;
    int64_t n_owned = 0;
    for (int32_t i = 0; i < size; ++i) {
      owned[n_owned] = i;
      n_owned += static_cast<uint64_t>(cols[i] - begin) < static_cast<uint64_t>(end - begin);
    }
    const int64_t prefetch_until = bytes > kPrefetchAboveBytes && ahead ? n_owned - ahead : 0;
    for (int64_t k = 0; k < n_owned; ++k) {
      if (k < prefetch_until) PrefetchRow(out, cols[owned[k + ahead]], width, width);
      const int32_t i = owned[k];
      AddScaledRow<Lanes>(out + cols[i] * width, values[first + i], dense + row_of[i] * width,
                          width);
    }
  }
}

template <class T>
void SpmmTransposedRows(const Spmm& job, int64_t begin, int64_t end) {
  WithLanes<kLanes<T>>(job.width, [&](auto lanes) { ScatterColumns<T, lanes>(job, begin, end); });
}

}  // namespace jsparse::JSPARSE_ISA
