// SpMM and SDDMM for many narrow heads, which share each entry's index and branches.
#pragma once

#include "../loops.h"
#include "panel.h"

namespace jsparse::JSPARSE_ISA {

// Calls body(entry, row, the dense row of the entry's column) on the entries [begin, end).
template <class T, class Body>
JSPARSE_INLINE void ForEachPair(const Heads& job, int64_t begin, int64_t end, const Body& body) {
  constexpr int64_t kAhead = 8;
  const Rows rows = job.rows;
  const int64_t stride = job.heads * job.width;
  const T* by_col = static_cast<const T*>(job.by_col);
  const uintptr_t bytes = stride * sizeof(T), base = reinterpret_cast<uintptr_t>(by_col);
  rows.ForEachShare(rows.RowOf(begin), begin, end, [&](int64_t row, int64_t at, int64_t stop) {
    for (; at < stop; ++at) {
      if (at + kAhead < end) PrefetchBytes(base + rows.cols[at + kAhead] * bytes, bytes);
      if (InRange(rows.cols[at], rows.n_cols)) body(at, row, by_col + rows.cols[at] * stride);
    }
  });
}

template <class T>
void HeadSums(const Heads& job, int64_t begin, int64_t end) {
  const int64_t heads = job.heads, width = job.width, stride = heads * width;
  const T* weights = static_cast<const T*>(job.first);
  T* out = static_cast<T*>(job.out);
  __builtin_memset(out + begin * stride, 0, (end - begin) * stride * sizeof(T));
  WithLanes<kLanes<T>>(width, [&](auto lanes) {
    const int64_t last = width - lanes;
    const auto add = [=](int64_t entry, int64_t row, const T* from) {
      if (row < begin || row >= end) return;  // Falling offsets must not reach another task's rows.
      T* to = out + row * stride;
      for (int64_t head = 0; head < heads; ++head, to += width, from += width) {
        const T weight = weights[entry * heads + head];
        // Read before the loop writes to the lanes that it overlaps.
        const auto tail = Load<lanes>(to + last) + weight * Load<lanes>(from + last);
        for (int64_t i = 0; i < last; i += lanes) {
          Store(to + i, Load<lanes>(to + i) + weight * Load<lanes>(from + i));
        }
        Store(to + last, tail);
      }
    };
    ForEachPair<T>(job, job.rows.Start(begin), job.rows.Start(end), add);
  });
}

template <class T>
void HeadDots(const Heads& job, int64_t begin, int64_t end) {
  const int64_t heads = job.heads, width = job.width;
  T* out = static_cast<T*>(job.out);
  __builtin_memset(out + begin * heads, 0, (end - begin) * heads * sizeof(T));
  WithLanes<kLanes<T>>(width, [&](auto lanes) {
    constexpr int Lanes = lanes;
    using V = Vector<T, Lanes>;
    const int64_t last = width - Lanes;
    const auto is_new = LaneNumbers<V>() >= static_cast<T>((Lanes - width % Lanes) % Lanes);
    ForEachPair<T>(job, begin, end, [=](int64_t entry, int64_t row, const T* right) {
      const T* left = static_cast<const T*>(job.first) + row * heads * width;
      for (int64_t head = 0; head < heads; head += Lanes) {
        const V dots = SumEach<Lanes>([&](int k) __attribute__((always_inline)) {
          const int64_t at = Min(head + k, heads - 1) * width;
          V sum = is_new ? Load<Lanes>(left + at + last) * Load<Lanes>(right + at + last) : V{};
          for (int64_t i = at; i < at + last; i += Lanes) {
            sum += Load<Lanes>(left + i) * Load<Lanes>(right + i);
          }
          return sum;
        });
        StoreFirst(out + entry * heads + head, dots, heads - head);
      }
    });
  });
}

}  // namespace jsparse::JSPARSE_ISA
