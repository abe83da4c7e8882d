// A.T @ dense without transposing A: each entry adds its multiple of a dense row to the output.
#pragma once

#include "../loops.h"
#include "panel.h"
#include "width_one.h"

namespace jsparse::JSPARSE_ISA {

// A line of the output travels both ways, so a miss costs as much as two do in a gather.
template <class Sum>
JSPARSE_INLINE bool PrefetchesOutput(const Spmm& job) {
  return job.prefetch && IsFar<Sum>(2 * job.rows.n_cols, job.out_stride);
}

// Unless it is Guarded, it neither checks columns nor prefetches.
template <class T, int Lanes, int Vectors, bool Guarded>
void ScatterPanel(const Spmm& job, int64_t first_row, int64_t begin, int64_t end, int64_t column,
                  int64_t columns) {
  using Sum = Accumulator<T>;
  using V = Vector<Sum, Lanes>;
  const Rows rows = job.rows;
  const Sum* values = static_cast<const Sum*>(job.values);
  const Panel<const T, Lanes, Vectors> dense(job.dense, job.dense_stride, column, columns);
  const Panel<Sum, Lanes, Vectors> out(job.out, job.out_stride, column, columns);
  const int64_t ahead = job.prefetch * (Vectors <= 2 ? 2 : 1);
  const int64_t prefetch_until = PrefetchesOutput<Sum>(job) ? rows.capacity - ahead : 0;

  const auto add_row = [&](int64_t row, int64_t at, int64_t stop) __attribute__((always_inline)) {
    V from[Vectors];
#pragma GCC unroll 16
    for (int i = 0; i < Vectors; ++i) from[i] = Load<Lanes>(dense.At(row, i));
    const auto add = [&](int64_t entry) __attribute__((always_inline)) {
      const int32_t col = rows.cols[entry];
      if constexpr (Guarded) {
        if (entry < prefetch_until) out.Prefetch(rows.cols[entry + ahead]);
        if (__builtin_expect(!InRange(col, rows.n_cols), 0)) return;
      }
      const Sum value = values[entry];
      // Read before the others are written, since it may overlap one.
      const V last = Load<Lanes>(out.At(col, Vectors - 1)) + value * from[Vectors - 1];
#pragma GCC unroll 16
      for (int i = 0; i < Vectors - 1; ++i) {
        Store(out.At(col, i), Load<Lanes>(out.At(col, i)) + value * from[i]);
      }
      Store(out.At(col, Vectors - 1), last);
    };
    // With no remainder to handle, a row's end is mispredicted once at most.
    do {
      add(at++);
      if (Guarded || at == stop) continue;
      add(at++);
    } while (at != stop);
  };
  rows.ForEachShare(first_row, begin, end, add_row);
}

template <class T>
void SpmmTransposedEntries(const Spmm& job, int64_t row, int64_t begin, int64_t end) {
  if (job.dense_stride == 1 && job.out_stride == 1) return ScatterEntries<T>(job, row, begin, end);
  ForEachPanel<T, kPanelVectors>(job.width, [&](auto lanes, auto vectors, int64_t column,
                                                int64_t columns) {
    // In narrow rows the guards would be a third of the work.
    if constexpr (lanes > 1 && vectors <= 2) {
      if (!PrefetchesOutput<Accumulator<T>>(job) &&
          AllInRange(job.rows.cols + begin, end - begin, job.rows.n_cols)) {
        return ScatterPanel<T, lanes, vectors, false>(job, row, begin, end, column, columns);
      }
    }
    ScatterPanel<T, lanes, vectors, true>(job, row, begin, end, column, columns);
  });
}

}  // namespace jsparse::JSPARSE_ISA
