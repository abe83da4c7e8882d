// The products at width 1, where a vector holds entries and not columns.
//
// Long rows go a vector of entries at a time, until a column is out of range or the end is near.
// The rest, and short rows, go entry by entry.
#pragma once

#include "../chains.h"
#include "../loops.h"
#include "simd.h"

namespace jsparse::JSPARSE_ISA {

// Wider gathers are no faster, and waste more at the end of a row.
template <class T>
constexpr int kGathered = kLanes<T> < 8 ? kLanes<T> : 8;

JSPARSE_INLINE bool AreLong(int64_t n_rows, int64_t entries) { return entries >= 9 * n_rows; }

// Calls body(entry, vector[cols], how many of them count) on the vectors of [at, stop), of which
// the last may reach beyond. Returns false at a column that is out of range.
template <class T, class Body>
JSPARSE_INLINE bool ForEachGather(const Rows& rows, const T* vector, int64_t at, int64_t stop,
                                  const Body& body) {
  constexpr int Lanes = kGathered<T>;
  const auto visit = [&](auto count) __attribute__((always_inline)) {
    const auto cols = LoadRaw<Lanes>(reinterpret_cast<const uint32_t*>(rows.cols + at));
    const uint32_t last_col = rows.n_cols - 1;
    if (__builtin_expect(AnyTopBit(cols | (last_col - cols)) || rows.n_cols == 0, 0)) return false;
    body(at, Gather<Lanes>(vector, rows.cols + at), count);
    return true;
  };
  for (; at + Lanes < stop; at += Lanes) {
    if (!visit(std::integral_constant<int, Lanes>())) return false;
  }
  return visit(stop - at);
}

template <class T>
void SpmvRows(const Spmm& job, int64_t row, int64_t end) {
  using Sum = Accumulator<T>;
  using V = Vector<Sum, kGathered<T>>;
  const Rows rows = job.rows;
  const Sum* values = static_cast<const Sum*>(job.values);
  const T* vector = static_cast<const T*>(job.dense);
  Sum* out = static_cast<Sum*>(job.out);
  const int64_t last = rows.Start(end);
  int64_t at = rows.Start(row);

  bool is_sound = true;
  const auto sum_of_vectors = [&](int64_t first, int64_t stop) __attribute__((always_inline)) {
    V sum = {};
    const auto add = [&](int64_t entry, V gathered, auto count) __attribute__((always_inline)) {
      sum += KeepFirst(Load<kGathered<T>>(values + entry) * gathered, count);
    };
    if (!ForEachGather(rows, vector, first, stop, add)) is_sound = false;
    return SumLanes(sum);
  };
  for (const bool are_long = AreLong(end - row, last - at); are_long && row < end; ++row) {
    const int64_t stop = Max(at, Min(rows.offsets[row + 1], last));
    if (stop + kGathered<T> > rows.capacity) break;
    out[row] = SumInChains<Sum, kGathered<T> * kChain>(at, stop, sum_of_vectors);
    if (!is_sound) break;
    at = stop;
  }

  const auto sum_of_entries = [&](int64_t first, int64_t stop) __attribute__((always_inline)) {
    Sum even = 0, odd = 0;
    const auto add = [&](Sum& sum, int64_t entry) __attribute__((always_inline)) {
      if (__builtin_expect(!InRange(rows.cols[entry], rows.n_cols), 0)) return;
      sum += values[entry] * LoadOne(vector + rows.cols[entry]);
    };
    while (first < stop) {
      add(even, first++);
      if (first == stop) break;
      add(odd, first++);
    }
    return even + odd;
  };
  for (; row < end; ++row) {
    const int64_t stop = Min(rows.offsets[row + 1], last);
    out[row] = SumInChains<Sum, 2 * kChain>(at, stop, sum_of_entries);
    at = Max(at, stop);
  }
}

// Adds to `out` what the entries [begin, end) give to A.T @ vector.
template <class T>
void ScatterEntries(const Spmm& job, int64_t first_row, int64_t begin, int64_t end) {
  using Sum = Accumulator<T>;
  const Rows rows = job.rows;
  const Sum* values = static_cast<const Sum*>(job.values);
  Sum* out = static_cast<Sum*>(job.out);
  rows.ForEachShare(first_row, begin, end, [&](int64_t row, int64_t at, int64_t stop) {
    const Sum factor = LoadOne(static_cast<const T*>(job.dense) + row);
    const auto add = [&](int64_t entry) __attribute__((always_inline)) {
      const int32_t col = rows.cols[entry];
      if (__builtin_expect(InRange(col, rows.n_cols), 1)) out[col] += factor * values[entry];
    };
    // With no remainder to handle, a row's end is mispredicted once at most.
    do {
      add(at++);
      if (at == stop) break;
      add(at++);
    } while (at != stop);
  });
}

// Entries [at, end) of the outer product of two vectors.
template <class T>
void OuterEntries(const Sddmm& job, int64_t at, int64_t end) {
  using Sum = Accumulator<T>;
  const Rows rows = job.rows;
  const T *left = static_cast<const T*>(job.left), *right = static_cast<const T*>(job.right);
  Sum* out = static_cast<Sum*>(job.out);
  int64_t row = rows.RowOf(at);

  for (const bool are_long = AreLong(rows.RowOf(end) - row, end - at);
       are_long && row < rows.n_rows; ++row) {
    const int64_t stop = Max(at, Min(rows.offsets[row + 1], end - kGathered<T>));
    const Sum factor = LoadOne(left + row);
    // What it writes beyond the row, the next rows write again.
    const auto store = [&](int64_t entry, auto gathered, auto) __attribute__((always_inline)) {
      Store(out + entry, factor * gathered);
    };
    if (stop + kGathered<T> > end || !ForEachGather(rows, right, at, stop, store)) break;
    if ((at = stop) == end - kGathered<T>) break;
  }
  rows.ForEachShare(row, at, end, [&](int64_t own, int64_t, int64_t stop) {
    for (const Sum factor = LoadOne(left + own); at < stop; ++at) {
      const int32_t col = rows.cols[at];
      out[at] = __builtin_expect(InRange(col, rows.n_cols), 1) ? factor * LoadOne(right + col) : 0;
    }
  });
  while (at < end) out[at++] = 0;
}

}  // namespace jsparse::JSPARSE_ISA
