// A @ dense: each output row is summed in registers, a panel of columns at a time.
#pragma once

#include "../chains.h"
#include "../loops.h"
#include "panel.h"
#include "width_one.h"

namespace jsparse::JSPARSE_ISA {

// Unless it is Guarded, it neither checks columns nor prefetches.
template <class T, int Lanes, int Vectors, bool Guarded>
void SpmmPanel(const Spmm& job, int64_t begin, int64_t end, int64_t column, int64_t columns) {
  using Sum = Accumulator<T>;
  using V = Vector<Sum, Lanes>;
  // Narrow rows take two entries at once, so that they do not wait on one chain of adds.
  constexpr int kChains = Vectors <= 2 ? 2 : 1;
  const Rows rows = job.rows;
  const Sum* values = static_cast<const Sum*>(job.values);
  const Panel<const T, Lanes, Vectors> dense(job.dense, job.dense_stride, column, columns);
  const Panel<Sum, Lanes, Vectors> out(job.out, job.out_stride, column, columns);
  const int64_t ahead = job.prefetch * kChains, prefetch_until = dense.PrefetchUntil(rows, ahead);
  const int64_t last = rows.Start(end);

  struct Row {
    V vectors[Vectors];
  };
  const auto sum_of = [&](int64_t entry, int64_t stop) __attribute__((always_inline)) {
    V sums[kChains][Vectors] = {};
    const auto add = [&](int chain, int64_t at) __attribute__((always_inline)) {
      const int32_t col = rows.cols[at];
      if constexpr (Guarded) {
        if (at < prefetch_until) dense.Prefetch(rows.cols[at + ahead]);
        if (__builtin_expect(!InRange(col, rows.n_cols), 0)) return;
      }
      const Sum value = values[at];
#pragma GCC unroll 16
      for (int i = 0; i < Vectors; ++i) sums[chain][i] += value * Load<Lanes>(dense.At(col, i));
    };
    for (; entry + kChains <= stop; entry += kChains) {
      add(0, entry);
      if constexpr (kChains == 2) add(1, entry + 1);
    }
    if (kChains == 2 && entry < stop) add(0, entry);
    Row total;
#pragma GCC unroll 16
    for (int i = 0; i < Vectors; ++i) {
      total.vectors[i] = kChains == 2 ? sums[0][i] + sums[kChains - 1][i] : sums[0][i];
    }
    return total;
  };
  for (int64_t row = begin, entry = rows.Start(begin); row < end; ++row) {
    const int64_t stop = Min(rows.offsets[row + 1], last);
    const Row total = SumInChains<Sum, kChains * kChain>(entry, stop, sum_of);
#pragma GCC unroll 16
    for (int i = 0; i < Vectors; ++i) Store(out.At(row, i), total.vectors[i]);
    entry = Max(entry, stop);
  }
}

template <class T>
void SpmmRows(const Spmm& job, int64_t begin, int64_t end) {
  if (job.dense_stride == 1 && job.out_stride == 1) return SpmvRows<T>(job, begin, end);
  const Rows& rows = job.rows;
  const int64_t first = rows.Start(begin), count = rows.Start(end) - first;
  ForEachWidePanel<T>(job.width, [&](auto lanes, auto vectors, int64_t column, int64_t columns) {
    // In narrow rows the guards would be a third of the work.
    if constexpr (lanes > 1 && vectors <= 2) {
      if (!(job.prefetch && IsFar<T>(rows.n_cols, job.dense_stride)) &&
          AllInRange(rows.cols + first, count, rows.n_cols)) {
        return SpmmPanel<T, lanes, vectors, false>(job, begin, end, column, columns);
      }
    }
    SpmmPanel<T, lanes, vectors, true>(job, begin, end, column, columns);
  });
}

}  // namespace jsparse::JSPARSE_ISA
