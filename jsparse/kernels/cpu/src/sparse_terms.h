// The terms x[i, k] * y[k, j] of a product of sparse matrices, and sharing its rows among threads.
#pragma once

#include <atomic>

#include "row_tasks.h"

namespace jsparse {

// Offsets that fall would multiply the terms many times over, so such a matrix counts as empty.
inline Rows ReadRisingRows(const Buffer& offsets, const Buffer& cols, int64_t n_cols) {
  Rows rows = ReadRows(offsets, cols, n_cols);
  uint32_t falls = 0;
  for (int64_t row = 0; row < rows.n_rows; ++row) {
    falls |= uint32_t(rows.offsets[row + 1]) < uint32_t(rows.offsets[row]);
  }
  if (falls) rows.capacity = 0;
  return rows;
}

struct Factors {
  Rows x, y;

  // Operands 0 to 3 are the offsets and columns of x and y. Attribute 0 is y's number of columns.
  explicit Factors(const Call& call)
      : x(ReadRisingRows(call.in(0), call.in(1), call.in(2).size() - 1)),
        y(ReadRisingRows(call.in(2), call.in(3), call.attributes.at(0))) {}

  // Calls body(entry, begin, end) for each entry of a row of x, with the entries of y it meets.
  template <class Body>
  JSPARSE_INLINE void ForEachRun(int64_t row, Body body) const {
    for (int64_t entry = x.Start(row), stop = x.Start(row + 1); entry < stop; ++entry) {
      const int32_t k = x.cols[entry];
      if (InRange(k, y.n_rows)) body(entry, y.Start(k), y.Start(k + 1));
    }
  }

  // Scratch that is indexed by column has one more item, for every column that is out of range.
  JSPARSE_INLINE int64_t Place(int32_t col) const { return Min(uint32_t(col), y.n_cols); }
};

// Each thread makes its scratch once, and then calls body(scratch, row) on rows as they come.
template <class Make, class Body>
void ForEachRow(const Rows& x, const Pool& pool, Make make_scratch, Body body) {
  const RowRuns runs(x, 512);
  std::atomic<int64_t> next{0};
  pool.For(Min(pool.threads(), runs.count()), [&](int64_t) {
    auto scratch = make_scratch();
    for (int64_t run; (run = next++) < runs.count();) {
      for (int64_t row = runs.begin(run); row < runs.end(run); ++row) body(scratch, row);
    }
  });
}

}  // namespace jsparse
