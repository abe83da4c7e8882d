// Sharing out compressed rows among threads, balanced by stored entries.
#pragma once

#include <algorithm>
#include <vector>

#include "kernel.h"
#include "rows.h"

namespace jsparse {

inline Rows ReadRows(const Buffer& offsets, const Buffer& cols, int64_t n_cols) {
  Require(offsets.size() > 0, "offsets are empty");
  return {offsets.as<int32_t>(), cols.as<int32_t>(), offsets.size() - 1, n_cols, cols.size()};
}

// Whether a row has the columns of the one before, as the unknowns at a mesh node do, and at least
// `shortest` of them.
inline bool RepeatsLastRow(const Rows& rows, int64_t row, int64_t shortest = 0) {
  const int64_t before = rows.Start(row - 1), start = rows.Start(row);
  const int64_t length = rows.Start(row + 1) - start;
  const bool is_alike = (length == start - before) & (length >= shortest);
  return is_alike && std::equal(rows.cols + before, rows.cols + start, rows.cols + start);
}

// Entries in a task that is worth handing to another thread, at `width` numbers an entry.
inline int64_t EntryGrain(int64_t width, int64_t work = 1 << 18) {
  return Max(16, work / (width + 16));
}

// Cuts the rows into runs of about equal work. A row with more work than that stands alone.
class RowRuns {
 public:
  RowRuns(const Rows& rows, int64_t least_grain) : bounds_{0} {
    constexpr int64_t kMostRuns = 128, kRowCost = 2;
    const auto work_before = [&](int64_t row) { return rows.Start(row) + kRowCost * row; };
    grain_ = Max(least_grain, (rows.Count() + kRowCost * rows.n_rows) / kMostRuns);
    for (int64_t row = 0; row < rows.n_rows;) {
      const int64_t limit = work_before(row) + grain_;
      row = PartitionPoint(row + 1, rows.n_rows,
                           [&](int64_t next) { return work_before(next + 1) <= limit; });
      bounds_.push_back(row);
    }
  }

  int64_t count() const { return static_cast<int64_t>(bounds_.size()) - 1; }
  int64_t begin(int64_t run) const { return bounds_[run]; }
  int64_t end(int64_t run) const { return bounds_[run + 1]; }
  int64_t grain() const { return grain_; }

 private:
  std::vector<int64_t> bounds_;
  int64_t grain_;
};

// Calls body(entry, row) for the entries in [begin, end); the row of padding is n_rows.
template <class Body>
void ForEachEntry(const Rows& rows, int64_t begin, int64_t end, Body body) {
  int32_t row_of[kBlock + kBlockSlack];
  int64_t row = rows.RowOf(begin);
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t size = Min(kBlock, end - first);
    row = rows.Expand(row, first, size, row_of);
    for (int64_t i = 0; i < size; ++i) body(first + i, row_of[i]);
  }
}

}  // namespace jsparse
