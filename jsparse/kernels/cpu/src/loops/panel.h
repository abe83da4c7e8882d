// Panels: as many columns of a dense matrix as a loop holds in registers.
#pragma once

#include "simd.h"

namespace jsparse::JSPARSE_ISA {

constexpr int kPanelVectors = 8;

// Calls body(lanes) with the longest vector that fits in `width`, as a compile-time constant.
template <int Lanes, class Body>
JSPARSE_INLINE void WithLanes(int64_t width, const Body& body) {
  if constexpr (Lanes > 1) {
    if (width < Lanes) return WithLanes<Lanes / 2>(width, body);
  }
  body(std::integral_constant<int, Lanes>());
}

template <int Most, class Body>
JSPARSE_INLINE void WithCount(int64_t count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return WithCount<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>());
}

// Cuts `width` columns into even panels of at most MostVectors vectors, and calls
// body(lanes, vectors, first column, columns) on each. Panels never overlap.
template <class T, int MostVectors, class Body>
JSPARSE_INLINE void ForEachPanel(int64_t width, const Body& body) {
  WithLanes<kLanes<T>>(width, [&](auto lanes) {
    constexpr int kMost = lanes == kLanes<T> ? MostVectors : 2;
    const int64_t vectors = (width + lanes - 1) / lanes, panels = (vectors + kMost - 1) / kMost;
    for (int64_t panel = 0; panel < panels; ++panel) {
      const int64_t first = vectors * panel / panels, stop = vectors * (panel + 1) / panels;
      WithCount<kMost>(stop - first, [&](auto count) {
        body(lanes, count, first * lanes, Min(stop * lanes, width) - first * lanes);
      });
    }
  });
}

// The same for loops that hold one panel and little else. With 32 registers they can take twice the
// usual panel, and then read the rows of the commonest wide operands in one stretch.
template <class T, class Body>
JSPARSE_INLINE void ForEachWidePanel(int64_t width, const Body& body) {
  if constexpr (kRegisterBytes == 64) {
    constexpr int kVectors = 2 * kPanelVectors, kColumns = kVectors * kLanes<T>;
    if (width % kColumns == 0) {
      for (int64_t column = 0; column < width; column += kColumns) {
        body(std::integral_constant<int, kLanes<T>>(), std::integral_constant<int, kVectors>(),
             column, kColumns);
      }
      return;
    }
  }
  ForEachPanel<T, kPanelVectors>(width, body);
}

// Whether a dense matrix misses the second-level cache often enough to prefetch. Processors with
// AVX-512 have larger caches, and look further ahead by themselves.
template <class T>
JSPARSE_INLINE bool IsFar(int64_t n_rows, int64_t stride) {
  return n_rows * stride * int64_t{sizeof(T)} > (kRegisterBytes == 64 ? 3 : 1) << 20;
}

// `start` may be any address: a prefetch never faults.
JSPARSE_INLINE void PrefetchBytes(uintptr_t start, uintptr_t bytes) {
  for (uintptr_t byte = 0; byte < bytes; byte += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + byte));
  }
}

// Each row is `Vectors` vectors, of which the last may overlap the one before it.
template <class T, int Lanes, int Vectors>
class Panel {
 public:
  JSPARSE_INLINE Panel(const void* matrix, int64_t stride, int64_t column, int64_t columns)
      : first_(reinterpret_cast<uintptr_t>(matrix) + column * sizeof(T)),
        last_(first_ + (columns - Lanes) * sizeof(T)), stride_(stride * sizeof(T)) {
    // Unless the compiler forgets how the two are related, it adds their distance for each row.
    if constexpr (Vectors > 1) asm("" : "+r"(last_));
  }

  JSPARSE_INLINE T* At(int64_t row, int vector) const {
    const uintptr_t base = vector > 0 && vector == Vectors - 1 ? last_ : first_ + vector * kBytes;
    return reinterpret_cast<T*>(base + static_cast<uintptr_t>(row) * stride_);
  }

  JSPARSE_INLINE void Prefetch(int64_t row) const {
    PrefetchBytes(first_ + static_cast<uintptr_t>(row) * stride_, Vectors * kBytes);
  }

  // The entries before this one should prefetch the row of the column that is `ahead` of theirs.
  JSPARSE_INLINE int64_t PrefetchUntil(const Rows& rows, int64_t ahead) const {
    return ahead && IsFar<char>(rows.n_cols, stride_) ? rows.capacity - ahead : 0;
  }

 private:
  static constexpr uintptr_t kBytes = Lanes * sizeof(T);
  uintptr_t first_, last_, stride_;
};

}  // namespace jsparse::JSPARSE_ISA
