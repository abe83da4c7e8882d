// Dot products at stored entries. A vector's worth of entries share their horizontal sums.
#pragma once

#include "../chains.h"
#include "../loops.h"
#include "panel.h"
#include "width_one.h"

namespace jsparse::JSPARSE_ISA {

// The lane-wise products of a row on the left, held in registers, with rows on the right.
template <class T, int Lanes, int Vectors>
class RowProducts {
 public:
  using V = Vector<Accumulator<T>, Lanes>;

  JSPARSE_INLINE RowProducts(const Sddmm& job, int64_t column, int64_t columns)
      : right(job.right, job.right_stride, column, columns),
        left_(job.left, job.left_stride, column, columns),
        is_new_(LaneNumbers<V>() >= static_cast<Accumulator<T>>(Vectors * Lanes - columns)) {}

  JSPARSE_INLINE void Hold(int64_t row) {
#pragma GCC unroll 16
    for (int i = 0; i < Vectors; ++i) held_[i] = Load<Lanes>(left_.At(row, i));
  }

  JSPARSE_INLINE V With(int64_t col) const {
    V sum = held_[Vectors - 1] * Load<Lanes>(right.At(col, Vectors - 1));
    if constexpr (Vectors > 1) sum = BitCast<V>(BitCast<Mask>(sum) & is_new_);
#pragma GCC unroll 16
    for (int i = 0; i < Vectors - 1; ++i) sum += held_[i] * Load<Lanes>(right.At(col, i));
    return sum;
  }

  const Panel<const T, Lanes, Vectors> right;

 private:
  using Mask = decltype(V{} < V{});
  const Panel<const T, Lanes, Vectors> left_;
  const Mask is_new_;  // The lanes of the last vector that no other has.
  V held_[Vectors];
};

template <class Sum, class V>
JSPARSE_INLINE void StoreSums(Sum* to, V sums, int64_t count, bool adds) {
  constexpr int Lanes = kLanesOf<V>;
  if (count >= Lanes) return Store(to, adds ? Load<Lanes>(to) + sums : sums);
  for (int64_t i = 0; i < count; ++i) to[i] = adds ? to[i] + sums[i] : sums[i];
}

// Goes row by row, over few enough entries that their products stay in the first-level cache.
template <class T, int Lanes, int Vectors>
void SampleByRows(const Sddmm& job, int64_t row, int64_t begin, int64_t end, int64_t column,
                  int64_t columns) {
  using V = Vector<Accumulator<T>, Lanes>;
  constexpr int64_t kAtOnce = 128;
  const Rows rows = job.rows;
  RowProducts<T, Lanes, Vectors> products(job, column, columns);
  const int64_t ahead = job.prefetch, prefetch_until = products.right.PrefetchUntil(rows, ahead);
  V terms[kAtOnce + Lanes];
  for (int64_t first = begin; first < end; first += kAtOnce) {
    const int64_t size = Min(kAtOnce, end - first);
    V* next = terms;
    const auto multiply = [&](int64_t own, int64_t at, int64_t stop) __attribute__((always_inline)) {
      for (products.Hold(own); at < stop; ++at) {
        if (at < prefetch_until) products.right.Prefetch(rows.cols[at + ahead]);
        const int32_t col = rows.cols[at];
        *next++ = __builtin_expect(InRange(col, rows.n_cols), 1) ? products.With(col) : V{};
      }
    };
    row = rows.ForEachShare(row, first, first + size, multiply);
    while (next < terms + size + Lanes - 1) *next++ = V{};
    for (int64_t i = 0; i < size; i += Lanes) {
      StoreSums(static_cast<Accumulator<T>*>(job.out) + first + i,
                SumEach<Lanes>([&](int k) { return terms[i + k]; }), size - i, job.adds || column);
    }
  }
}

// Narrow rows are read anew for each entry, which costs less than a branch at each row's end.
// Where rows are long, a group of entries that lies within one reads it once.
template <class T, int Lanes, int Vectors>
void SampleByEntries(const Sddmm& job, int64_t begin, int64_t end) {
  constexpr int kGroup = Lanes < 4 ? 4 : Lanes;
  const Rows rows = job.rows;
  RowProducts<T, Lanes, Vectors> products(job, 0, job.width);
  const int64_t ahead = 2 * job.prefetch;
  const int64_t prefetch_until = products.right.PrefetchUntil(rows, ahead) - kGroup;
  auto* out = static_cast<Accumulator<T>*>(job.out);
  int32_t row_of[kBlock + kBlockSlack];
  for (int64_t first = begin, row = rows.RowOf(begin); first < end; first += kBlock) {
    const int64_t size = Min(kBlock, end - first), first_row = row;
    row = rows.Expand(row, first, size, row_of);
    const int32_t* cols = rows.cols + first;
    const bool is_sound = row < rows.n_rows && AllInRange(cols, size, rows.n_cols);
    const bool are_long = size >= (row - first_row) * (kGroup + kGroup / 2);
    const int64_t grouped = is_sound ? size - size % kGroup : 0;
    for (int64_t group = 0; group < grouped; group += kGroup) {
      if (first + group < prefetch_until) {
#pragma GCC unroll 16
        for (int k = 0; k < kGroup; ++k) products.right.Prefetch(cols[group + k + ahead]);
      }
      if (Lanes == kGroup && are_long && row_of[group] == row_of[group + kGroup - 1]) {
        products.Hold(row_of[group]);
        Store(out + first + group, SumEach<Lanes>([&](int k) __attribute__((always_inline)) {
          return products.With(cols[group + k]);
        }));
        continue;
      }
#pragma GCC unroll 4
      for (int64_t i = group; i < group + kGroup; i += Lanes) {
        Store(out + first + i, SumEach<Lanes>([&](int k) __attribute__((always_inline)) {
          products.Hold(row_of[i + k]);
          return products.With(cols[i + k]);
        }));
      }
    }
    SampleByRows<T, Lanes, Vectors>(job, first_row, first + grouped, first + size, 0, job.width);
  }
}

template <class T>
void SampleByPanels(const Sddmm& job, int64_t begin, int64_t end) {
  ForEachWidePanel<T>(job.width, [&](auto lanes, auto vectors, int64_t column, int64_t columns) {
    if constexpr (vectors <= 2) {
      if (!job.adds) return SampleByEntries<T, lanes, vectors>(job, begin, end);
    }
    SampleByRows<T, lanes, vectors>(job, job.rows.RowOf(begin), begin, end, column, columns);
  });
}

template <class T>
void SddmmEntries(const Sddmm& job, int64_t begin, int64_t end) {
  if (job.left_stride == 1 && job.right_stride == 1) return OuterEntries<T>(job, begin, end);
  constexpr int64_t kWidest = kChain * kPanelVectors * kLanes<T>;  // Each panel adds one term.
  if (job.width <= kWidest) return SampleByPanels<T>(job, begin, end);
  using Sum = Accumulator<T>;
  struct Dots {
    Sum of_entry[kBlock];
  };
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t size = Min(kBlock, end - first);
    Sum* out = static_cast<Sum*>(job.out) + first;
    const Dots total = SumInChains<Sum, kWidest>(0, job.width, [&](int64_t column, int64_t stop) {
      Sddmm part = job;
      part.left = static_cast<const T*>(job.left) + column;
      part.right = static_cast<const T*>(job.right) + column;
      part.width = stop - column, part.adds = job.adds && column == 0;
      SampleByPanels<T>(part, first, first + size);
      Dots dots = {};
      __builtin_memcpy(dots.of_entry, out, size * sizeof(Sum));
      return dots;
    });
    __builtin_memcpy(out, total.of_entry, size * sizeof(Sum));
  }
}

}  // namespace jsparse::JSPARSE_ISA
