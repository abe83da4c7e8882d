// SpMM and SDDMM for many narrow heads, which share each entry's index and branches.
#pragma once

#include "../head_loops.h"
#include "panel.h"

namespace jsparse::JSPARSE_ISA {

constexpr int64_t kEntriesAhead = 8;  // How far ahead to fetch dense rows.

// `row` may be out of range.
template <class T>
JSPARSE_INLINE void PrefetchRow(const T* matrix, int32_t row, uintptr_t stride, uintptr_t size) {
  PrefetchBytes(reinterpret_cast<uintptr_t>(matrix) + row * stride * sizeof(T), size * sizeof(T));
}

// The usual job, in which a vector holds one head exactly and every offset is a constant.
template <int Lanes>
JSPARSE_INLINE bool HasVectorHeads(const HeadJob& job, int64_t heads_at_once) {
  return job.width == Lanes && job.heads % heads_at_once == 0;
}

// A dense row is cut into pieces of one vector, each within one head, and `Pieces` of them stay in
// registers over a row's entries. A head's last piece may overlap the one before it.
template <class T, int Lanes, int Pieces, bool kVectorHeads>
void SumPieces(const HeadJob job, int64_t begin, int64_t end) {
  const Rows rows = job.rows;
  const int64_t stride = job.heads * job.width;
  const int64_t in_head = (job.width + Lanes - 1) / Lanes, pieces = job.heads * in_head;
  for (int64_t first = 0; first < pieces; first += Pieces) {
    const int64_t first_head = first / in_head;
    const auto start_of = [&](int64_t piece) {
      return piece / in_head * job.width + Min(piece % in_head * Lanes, job.width - Lanes);
    };
    int64_t head[Pieces], at[Pieces];
    for (int k = 0; k < Pieces; ++k) {
      const int64_t piece = Min(first + k, pieces - 1);  // Repeating the last one does no harm.
      head[k] = kVectorHeads ? k : piece / in_head - first_head;
      at[k] = kVectorHeads ? k * Lanes : start_of(piece) - start_of(first);
    }
    const T* weights = static_cast<const T*>(job.first) + first_head;
    const T* dense = static_cast<const T*>(job.by_col) + start_of(first);
    T* out = static_cast<T*>(job.out) + start_of(first);
    for (int64_t row = begin; row < end; ++row) {
      Vector<T, Lanes> sums[Pieces] = {};
      for (int64_t entry = rows.Start(row), stop = rows.Start(row + 1); entry < stop; ++entry) {
        const int64_t ahead = Min(entry + kEntriesAhead, rows.capacity - 1);
        PrefetchRow(dense, rows.cols[ahead], stride, Pieces * Lanes);
        if (job.order) PrefetchRow(weights, job.order[ahead], job.heads, 1);
        const int32_t col = rows.cols[entry], source = job.order ? job.order[entry] : entry;
        if (!InRange(col, rows.n_cols) || !InRange(source, rows.capacity)) continue;
        const T *weight = weights + source * job.heads, *from = dense + col * stride;
#pragma GCC unroll 8
        for (int k = 0; k < Pieces; ++k) sums[k] += weight[head[k]] * Load<Lanes>(from + at[k]);
      }
#pragma GCC unroll 8
      for (int k = 0; k < Pieces; ++k) Store(out + row * stride + at[k], sums[k]);
    }
  }
}

template <class T>
void SumHeads(const HeadJob& job, int64_t begin, int64_t end) {
  WithLanes<kLanes<T>>(job.width, [&](auto lanes) {
    if (HasVectorHeads<lanes>(job, 8)) return SumPieces<T, lanes, 8, true>(job, begin, end);
    SumPieces<T, lanes, 4, false>(job, begin, end);
  });
}

// As many heads as a vector has lanes share their horizontal sums.
template <class T, int Lanes, bool kVectorHeads>
void DotEntries(const HeadJob job, int64_t begin, int64_t end) {
  using V = Vector<T, Lanes>;
  const Rows rows = job.rows;
  const int64_t heads = job.heads, width = kVectorHeads ? Lanes : job.width;
  const int64_t stride = heads * width, last = width - Lanes;
  const auto is_new = LaneNumbers<V>() >= static_cast<T>((Lanes - width % Lanes) % Lanes);
  const T* by_col = static_cast<const T*>(job.by_col);
  int32_t row_of[kBlock + kBlockSlack];
  for (int64_t first = begin, row = rows.RowOf(begin); first < end; first += kBlock) {
    const int64_t size = Min(kBlock, end - first);
    row = rows.Expand(row, first, size, row_of);
    for (int64_t i = 0; i < size; ++i) {
      const int32_t col = rows.cols[first + i];
      T* out = static_cast<T*>(job.out) + (first + i) * heads;
      PrefetchRow(by_col, rows.cols[Min(first + i + kEntriesAhead, end - 1)], stride, stride);
      if (!InRange(row_of[i], rows.n_rows) || !InRange(col, rows.n_cols)) {
        __builtin_memset(out, 0, heads * sizeof(T));
        continue;
      }
      const T* left = static_cast<const T*>(job.first) + row_of[i] * stride;
      const T* right = by_col + col * stride;
      for (int64_t head = 0; head < heads; head += Lanes) {
        const V dots = SumEach<Lanes>([&](int k) __attribute__((always_inline)) {
          const int64_t at = (kVectorHeads ? head + k : Min(head + k, heads - 1)) * width;
          V sum = Load<Lanes>(left + at + last) * Load<Lanes>(right + at + last);
          if constexpr (!kVectorHeads) sum = is_new ? sum : V{};
          for (int64_t j = at; j < at + last; j += Lanes) {
            sum += Load<Lanes>(left + j) * Load<Lanes>(right + j);
          }
          return sum;
        });
        StoreFirst(out + head, dots, kVectorHeads ? Lanes : heads - head);
      }
    }
  }
}

template <class T>
void DotHeads(const HeadJob& job, int64_t begin, int64_t end) {
  WithLanes<kLanes<T>>(job.width, [&](auto lanes) {
    if (HasVectorHeads<lanes>(job, lanes)) return DotEntries<T, lanes, true>(job, begin, end);
    DotEntries<T, lanes, false>(job, begin, end);
  });
}

}  // namespace jsparse::JSPARSE_ISA
