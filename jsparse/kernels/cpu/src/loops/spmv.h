// A @ vector, a vector's worth of rows at a time. Where they are short, their products are formed
// in one run and then summed under masks, which wastes no gathers and mispredicts no branches.
#pragma once

#include "../loops.h"
#include "simd.h"

namespace jsparse::JSPARSE_ISA {

template <class T>
void SpmvRows(const Spmm& job, int64_t begin, int64_t end) {
  using Sum = Accumulator<T>;
  constexpr int Lanes = kLanes<T>;
  constexpr int64_t kShortRows = 4 * Lanes * Lanes;
  using V = Vector<Sum, Lanes>;
  const Rows rows = job.rows;
  const Sum* values = static_cast<const Sum*>(job.values);
  const T* vector = static_cast<const T*>(job.dense);
  Sum* out = static_cast<Sum*>(job.out);
  if (rows.n_cols == 0) return void(__builtin_memset(out + begin, 0, (end - begin) * sizeof(Sum)));

  const V lanes = LaneNumbers<V>();
  const auto terms_at = [=](int64_t entry) __attribute__((always_inline)) {
    if (__builtin_expect(entry + Lanes <= rows.capacity, 1)) {
      return Load<Lanes>(values + entry) * Gather<Lanes>(vector, rows.n_cols, rows.cols + entry);
    }
    V terms = {};
    for (int64_t i = 0; entry + i < rows.capacity; ++i) {
      terms[i] = values[entry + i] * Gather<1>(vector, rows.n_cols, rows.cols + entry + i)[0];
    }
    return terms;
  };
  const auto sum_of = [=](int64_t at, int64_t stop, auto terms) __attribute__((always_inline)) {
    V sum = {};
    for (; at + Lanes < stop; at += Lanes) sum += terms(at);
    return sum + (lanes < static_cast<Sum>(stop - at) ? terms(at) : V{});
  };

  Sum staged[kShortRows + 2 * Lanes] = {};
  for (int64_t row = begin; row < end; row += Lanes) {
    const int64_t members = Min(Lanes, end - row), first = rows.Start(row);
    int64_t bounds[Lanes + 1];
    bounds[0] = first;
    for (int i = 0; i < Lanes; ++i) {
      bounds[i + 1] = Max(bounds[i], rows.Start(row + Min(i + 1, members)));
    }
    V sums[Lanes];
    if (bounds[Lanes] - first > kShortRows) {
      for (int i = 0; i < Lanes; ++i) sums[i] = sum_of(bounds[i], bounds[i + 1], terms_at);
    } else {
      for (int64_t at = first; at < bounds[Lanes]; at += Lanes) {
        Store(staged + (at - first), terms_at(at));
      }
      const auto staged_at = [&](int64_t at) { return Load<Lanes>(staged + (at - first)); };
      for (int i = 0; i < Lanes; ++i) sums[i] = sum_of(bounds[i], bounds[i + 1], staged_at);
    }
    StoreFirst(out + row, SumEach<Lanes>([&](int i) { return sums[i]; }), members);
  }
}

}  // namespace jsparse::JSPARSE_ISA
