// A @ dense: each output row is summed in registers, a panel of columns at a time.
#pragma once

#include "../loops.h"
#include "simd.h"
#include "spmv.h"

namespace jsparse::JSPARSE_ISA {

constexpr int kPanelVectors = 8;

template <class T, int Lanes, int Vectors>
void SpmmPanel(const Spmm& job, int64_t begin, int64_t end, int64_t column, int64_t columns) {
  using Sum = Accumulator<T>;
  using V = Vector<Sum, Lanes>;
  // Narrow rows take two entries at once, so that they do not wait on one chain of adds.
  constexpr int kChains = Vectors <= 2 ? 2 : 1;
  const int64_t ahead = job.prefetch * (Vectors <= 2 ? 2 : 1);
  const Rows rows = job.rows;
  const int64_t stride = job.width, last = columns - Lanes;
  const Sum* values = static_cast<const Sum*>(job.values);
  const T* dense = static_cast<const T*>(job.dense) + column;
  const bool far = rows.n_cols * stride * int64_t{sizeof(T)} > kPrefetchAboveBytes;
  const int64_t prefetch_until = far && ahead ? rows.capacity - ahead : 0;
  const auto place = [last](int i) { return i == Vectors - 1 ? last : int64_t{i} * Lanes; };

  for (int64_t row = begin; row < end; ++row) {
    V sums[kChains][Vectors] = {};
    const auto add = [&](int chain, int64_t entry) __attribute__((always_inline)) {
      if (entry < prefetch_until) {
        PrefetchRow(dense, rows.cols[entry + ahead], stride, Lanes * Vectors);
      }
      const int32_t col = rows.cols[entry];
      if (__builtin_expect(!InRange(col, rows.n_cols), 0)) return;
      const T* from = dense + col * stride;
      const Sum value = values[entry];
#pragma GCC unroll 16
      for (int i = 0; i < Vectors; ++i) sums[chain][i] += value * Load<Lanes>(from + place(i));
    };
    int64_t entry = rows.Start(row);
    const int64_t stop = rows.Start(row + 1);
    for (; entry + kChains <= stop; entry += kChains) {
      add(0, entry);
      if constexpr (kChains == 2) add(1, entry + 1);
    }
    if (kChains == 2 && entry < stop) add(0, entry);
    Sum* to = static_cast<Sum*>(job.out) + row * stride + column;
#pragma GCC unroll 16
    for (int i = 0; i < Vectors; ++i) {
      Store(to + place(i), kChains == 2 ? sums[0][i] + sums[kChains - 1][i] : sums[0][i]);
    }
  }
}

template <class T>
void SpmmRows(const Spmm& job, int64_t begin, int64_t end) {
  if (job.width == 1) return SpmvRows<T>(job, begin, end);
  ForEachPanel<T, kPanelVectors>(job.width, [&](auto lanes, auto vectors, int64_t column,
                                                int64_t columns) {
    SpmmPanel<T, lanes, vectors>(job, begin, end, column, columns);
  });
}

}  // namespace jsparse::JSPARSE_ISA
