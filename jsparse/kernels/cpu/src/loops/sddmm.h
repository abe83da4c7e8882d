// Dot products at stored entries, a vector's worth of entries at a time whatever their rows:
// their horizontal sums are shared, and short rows cost no branch.
#pragma once

#include "../loops.h"
#include "simd.h"

namespace jsparse::JSPARSE_ISA {

// Vectors is the number of whole vectors before the last, or -1 where it is not fixed.
template <class T, int Lanes, int Vectors>
void SampleEntries(const Sddmm& job, int64_t begin, int64_t end) {
  using Sum = Accumulator<T>;
  using V = Vector<Sum, Lanes>;
  const int64_t ahead = job.prefetch;
  const Rows rows = job.rows;
  const int64_t width = job.width, last = width - Lanes;
  const int64_t whole = Vectors < 0 ? (width - 1) / Lanes : Vectors;
  const T* left = static_cast<const T*>(job.left);
  const T* right = static_cast<const T*>(job.right);
  Sum* out = static_cast<Sum*>(job.out);
  const bool far = rows.n_cols * width * int64_t{sizeof(T)} > kPrefetchAboveBytes;

  const auto not_yet_summed = LaneNumbers<V>() >= static_cast<Sum>(whole * Lanes - last);

  int32_t row_of[kBlock + kBlockSlack];
  V partial[kBlock / 8 + Lanes] = {};
  int64_t row = rows.RowOf(begin);
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t size = Min(kBlock, end - first);
    row = rows.Expand(row, first, size, row_of);
    const int64_t prefetch_until = far && ahead ? rows.capacity - first - ahead : 0;
    const int32_t* cols = rows.cols + first;
    for (int64_t group = 0; group < size; group += kBlock / 8) {
      const int64_t members = Min(kBlock / 8, size - group);
      for (int64_t k = 0; k < members; ++k) {
        const int64_t i = group + k;
        if (i < prefetch_until) {
          PrefetchRow(right, cols[i + ahead], width, Vectors < 0 ? width : (Vectors + 1) * Lanes);
        }
        V sum = {};
        if (__builtin_expect(InRange(cols[i], rows.n_cols) && row_of[i] < rows.n_rows, 1)) {
          const T* a = left + row_of[i] * width;
          const T* b = right + cols[i] * width;
          sum = not_yet_summed ? Load<Lanes>(a + last) * Load<Lanes>(b + last) : sum;
#pragma GCC unroll 8
          for (int64_t j = 0; j < whole; ++j) {
            sum += Load<Lanes>(a + j * Lanes) * Load<Lanes>(b + j * Lanes);
          }
        }
        partial[k] = sum;
      }
      for (int64_t k = 0; k < members; k += Lanes) {
        const V dots = SumEach<Lanes>([&](int i) { return partial[k + i]; });
        StoreFirst(out + first + group + k, dots, members - k);
      }
    }
  }
}

template <class T, int Lanes, int Vectors>
void SampleFitting(const Sddmm& job, int64_t begin, int64_t end) {
  if constexpr (Vectors >= 0) {
    if ((job.width - 1) / Lanes != Vectors) {
      return SampleFitting<T, Lanes, Vectors - 1>(job, begin, end);
    }
  }
  SampleEntries<T, Lanes, Vectors>(job, begin, end);
}

template <class T>
void SddmmEntries(const Sddmm& job, int64_t begin, int64_t end) {
  WithLanes<kLanes<T>>(job.width, [&](auto lanes) {
    SampleFitting<T, lanes, (lanes == kLanes<T> ? 7 : 1)>(job, begin, end);
  });
}

}  // namespace jsparse::JSPARSE_ISA
