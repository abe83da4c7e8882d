// A @ dense by a schedule, a slice of rows at a time. Compiled once per instruction set.
#include "../chains.h"
#include "../schedule.h"
#include "panel.h"

namespace jsparse::JSPARSE_ISA {
namespace {

// A list is followed by another, so it can be read this far past its end.
constexpr int kRowsAhead = 8, kValuesAhead = kScheduleSlack / 2;

// What a task should prefetch, because it lies beyond the second-level cache and in no order.
struct FarOperands {
  bool dense, values;
};

template <class T>
JSPARSE_INLINE FarOperands FindFar(const Spmm& job, const Schedule& schedule, int64_t task) {
  if (!job.prefetch || schedule.tasks[task].is_local) return {};
  const ScheduleHeader& header = *schedule.header;
  // A slice of narrow rows keeps enough loads in flight to wait for the last cache by itself.
  const int64_t n_cols = header.n_cols / (job.width <= kLanes<T> ? 4 : 1);
  // A value takes a whole line.
  return {IsFar<T>(n_cols, job.dense_stride), header.is_transposed && IsFar<T>(header.n_entries, 2)};
}

template <class T>
JSPARSE_INLINE void PrefetchItem(const T* items, int64_t any_index) {
  PrefetchBytes(reinterpret_cast<uintptr_t>(items) + any_index * sizeof(T), 1);
}

// Some rows of one length, which follow one another in a schedule. Those of a tile share columns.
template <class T, class Col, bool Transposed, int Height, bool IsTile = false>
struct Slice {
  static constexpr int kRows = Height;
  int64_t length;
  const int32_t *rows, *places;
  const Col* cols;
  const T* values[Height];

  JSPARSE_INLINE int64_t Column(int r, int64_t k) const { return cols[IsTile ? k : r * length + k]; }
  JSPARSE_INLINE T Value(int r, int64_t k) const {
    return Transposed ? values[0][places[r * length + k]] : values[r][k];
  }
};

// Calls body(slice) on a task's tiles, if they are `Tile` rows high. With Tile = 1 it takes
// `Height` rows at a time where each is one chain, and else takes them singly.
template <class T, class Col, bool Transposed, int Tile, int Height, class Body>
JSPARSE_INLINE void ForEachSlice(const Spmm& job, const Schedule& schedule, int64_t task,
                                 const Body& body) {
  const ScheduleTask start = schedule.tasks[task];
  const T* values = static_cast<const T*>(job.values);
  const Col* cols = static_cast<const Col*>(schedule.cols) + start.col;
  const int32_t* rows = schedule.rows + start.row;
  const int32_t* places = schedule.places + (Transposed ? start.entry : start.row);
  const RowGroup* last = schedule.groups + schedule.tasks[task + 1].group;
  for (const RowGroup* group = schedule.groups + start.group; group < last; ++group) {
    const int64_t length = group->length;
    const auto take = [&](auto slice) __attribute__((always_inline)) {
      constexpr int kRows = decltype(slice)::kRows;
      slice.length = length, slice.rows = rows, slice.places = places, slice.cols = cols;
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        slice.values[r] = Transposed ? values : values + places[r];
        if constexpr (!Transposed) PrefetchItem(values, places[r + 2 * kRowsAhead]);
      }
      body(slice);
      rows += kRows, cols += kRows / Tile * length, places += Transposed ? kRows * length : kRows;
    };
    int64_t left = group->count;
    if constexpr (Tile == 1 && Height > 1) {
      for (; left >= Height && length <= kChain; left -= Height) {
        take(Slice<T, Col, Transposed, Height>());
      }
    }
    for (; left > 0; left -= Tile) take(Slice<T, Col, Transposed, Tile, (Tile > 1)>());
  }
}

template <class T, class Col, bool Transposed, int Tile, int Lanes, int Vectors, bool Prefetches>
void MultiplyPanel(const Spmm& job, const Schedule& schedule, int64_t task, int64_t column,
                   int64_t columns, const FarOperands far) {
  using V = Vector<T, Lanes>;
  constexpr int kRowsAtOnce = Vectors <= 2 ? 4 : Vectors <= 4 ? 2 : 1;
  // How many sums are in flight. The rows of a narrow tile get two each, so that no add waits.
  constexpr int kHeight = Tile == 1 ? kRowsAtOnce : Tile * Vectors < 4 ? 2 * Tile : Tile;
  const Panel<const T, Lanes, Vectors> dense(job.dense, job.dense_stride, column, columns);
  const Panel<T, Lanes, Vectors> out(job.out, job.out_stride, column, columns);
  const int64_t ahead = Min(job.prefetch * kRowsAtOnce / 2, kScheduleSlack);
  constexpr bool kIsOnlyForDense = Tile == 1 && !Transposed;  // Then the loop needs no branch.
  const bool prefetches = Prefetches && (kIsOnlyForDense || far.dense);

  const auto multiply = [&](const auto slice) __attribute__((always_inline)) {
    // A row on its own is dealt out among as many sums as a slice has.
    constexpr int kRows = decltype(slice)::kRows, kShares = kHeight / kRows;
    struct Sums {
      V of[kRows][Vectors];
    };
    const auto sum_of = [&](int64_t k, int64_t stop) __attribute__((always_inline)) {
      V sums[kHeight][Vectors] = {};
      const auto add = [&](int sum, int r, int64_t at) __attribute__((always_inline)) {
        if (prefetches && r % Tile == 0) dense.Prefetch(slice.cols[ahead + at * (kRows / Tile) + r]);
        if (Prefetches && Transposed && far.values) {
          PrefetchItem(slice.values[0], slice.places[kValuesAhead + at * kRows + r]);
        }
        const int64_t col = slice.Column(r, at);
        const T value = slice.Value(r, at);
#pragma GCC unroll 16
        for (int v = 0; v < Vectors; ++v) sums[sum][v] += value * Load<Lanes>(dense.At(col, v));
      };
      for (; k + kShares <= stop; k += kShares) {
#pragma GCC unroll 8
        for (int i = 0; i < kHeight; ++i) add(i, i / kShares, k + i % kShares);
      }
      for (; kShares > 1 && k < stop; ++k) {
#pragma GCC unroll 4
        for (int r = 0; r < kRows; ++r) add(r * kShares, r, k);
      }
      Sums total;
#pragma GCC unroll 8
      for (int i = 0; i < kHeight; ++i) {
#pragma GCC unroll 16
        for (int v = 0; v < Vectors; ++v) {
          V& to = total.of[i / kShares][v];
          to = i % kShares ? to + sums[i][v] : sums[i][v];
        }
      }
      return total;
    };
    if (prefetches) {
      for (int r = 0; r < kRows; ++r) out.Prefetch(slice.rows[r + kRowsAhead]);
    }
    const Sums total = kRows > Tile ? sum_of(0, slice.length)
                                    : SumInChains<T, kShares * kChain>(0, slice.length, sum_of);
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      const int64_t row = slice.rows[r];
#pragma GCC unroll 16
      for (int v = 0; v < Vectors; ++v) Store(out.At(row, v), total.of[r][v]);
    }
  };
  ForEachSlice<T, Col, Transposed, Tile, kHeight>(job, schedule, task, multiply);
}

// At width 1 a vector holds four entries of a row, or one entry of each of four rows.
template <class T, class Col, bool Transposed, int Tile>
void MultiplyVector(const Spmm& job, const Schedule& schedule, int64_t task) {
  using V = Vector<T, 4>;
  const T* vector = static_cast<const T*>(job.dense);
  T* out = static_cast<T*>(job.out);
  const auto multiply = [&](const auto slice) __attribute__((always_inline)) {
    const auto factor = [&](int r, int64_t k) { return vector[slice.Column(r, k)]; };
    const auto value = [&](int r, int64_t k) { return slice.Value(r, k); };
    const auto along = [&](int r, int64_t k) __attribute__((always_inline)) {
      const auto four = [=](auto of) { return V{of(r, k), of(r, k + 1), of(r, k + 2), of(r, k + 3)}; };
      return four(factor) * (Transposed ? four(value) : Load<4>(slice.values[r] + k));
    };
    constexpr int kRows = decltype(slice)::kRows;
    if constexpr (kRows > 1) {
      const auto sum_of = [&](int64_t k, int64_t stop) __attribute__((always_inline)) {
        V total = {};
        if (stop - k >= 4) {
          V sums[4] = {};
          for (; k + 4 <= stop; k += 4) {
#pragma GCC unroll 4
            for (int r = 0; r < kRows; ++r) sums[r] += along(r, k);
          }
          total = SumEach<4>([&](int r) { return sums[r]; });
        }
        const auto across = [&](auto of) {
          return V{of(0, k), of(1, k), of(2 % kRows, k), of(3 % kRows, k)};
        };
        for (; k < stop; ++k) total += across(factor) * across(value);
        return total;
      };
      const V total = Tile == 1 ? sum_of(0, slice.length)
                                : SumInChains<T, 4 * kChain>(0, slice.length, sum_of);
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) out[slice.rows[r]] = total[r];
    } else {
      const auto sum_of = [&](int64_t k, int64_t stop) __attribute__((always_inline)) {
        V even = {}, odd = {};
        for (; k + 8 <= stop; k += 8) even += along(0, k), odd += along(0, k + 4);
        T rest = 0;
        for (; k < stop; ++k) rest += value(0, k) * factor(0, k);
        return SumLanes(even + odd) + rest;
      };
      out[slice.rows[0]] = SumInChains<T, 8 * kChain>(0, slice.length, sum_of);
    }
  };
  ForEachSlice<T, Col, Transposed, Tile, 4>(job, schedule, task, multiply);
}

template <class T, class Col, bool Transposed>
void MultiplyRows(const Spmm& job, const Schedule& schedule, int64_t task) {
  const FarOperands far = FindFar<T>(job, schedule, task);
  ForEachWidePanel<T>(job.width, [&](auto lanes, auto vectors, int64_t column, int64_t columns) {
    auto multiply = MultiplyPanel<T, Col, Transposed, 1, lanes, vectors, false>;
    if constexpr (lanes == kLanes<T>) {
      if (far.dense || far.values) {
        multiply = MultiplyPanel<T, Col, Transposed, 1, lanes, vectors, true>;
      }
    }
    multiply(job, schedule, task, column, columns, far);
  });
}

// A tile has so much to do for each column that it needs no version without prefetches.
template <class T, class Col, bool Transposed, int Tile>
void MultiplyTiles(const Spmm& job, const Schedule& schedule, int64_t task) {
  constexpr int kMost = kRegisterBytes == 64 || Tile < 4 ? 4 : 2;  // The sums fit in registers.
  const FarOperands far = FindFar<T>(job, schedule, task);
  ForEachPanel<T, kMost>(job.width, [&](auto lanes, auto vectors, int64_t column, int64_t columns) {
    const auto multiply = MultiplyPanel<T, Col, Transposed, Tile, lanes, vectors, lanes == kLanes<T>>;
    multiply(job, schedule, task, column, columns, far);
  });
}

template <class T, class Col, bool Transposed>
void MultiplyTask(const Spmm& job, const Schedule& schedule, int64_t task) {
  WithCount<kTallestTile>(schedule.tasks[task].height, [&](auto tile) {
    if (job.out_stride == 1) return MultiplyVector<T, Col, Transposed, tile>(job, schedule, task);
    if constexpr (tile == 1) {
      MultiplyRows<T, Col, Transposed>(job, schedule, task);
    } else {
      MultiplyTiles<T, Col, Transposed, tile>(job, schedule, task);
    }
  });
}

template <class T>
void Multiply(const Spmm& job, const Schedule& schedule, int64_t task) {
  constexpr ScheduledLoop kLoops[2][2] = {
      {MultiplyTask<T, uint32_t, false>, MultiplyTask<T, uint32_t, true>},
      {MultiplyTask<T, uint16_t, false>, MultiplyTask<T, uint16_t, true>}};
  kLoops[schedule.header->HasShortColumns()][schedule.header->is_transposed](job, schedule, task);
}

}  // namespace

extern const ScheduledLoop kScheduledLoops[2] = {Multiply<float>, Multiply<double>};

}  // namespace jsparse::JSPARSE_ISA
