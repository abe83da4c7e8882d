// Writes the schedule of a known pattern. Python calls it without XLA.
#include <algorithm>
#include <new>
#include <numeric>
#include <vector>

#include "pool.h"
#include "schedule.h"
#include "scratch.h"

namespace jsparse {
namespace {

// Whether the offsets rise from 0, and there are columns, all in range.
bool IsSound(const Rows& rows) {
  if (rows.offsets[0] != 0) return false;
  for (int64_t row = 0; row < rows.n_rows; ++row) {
    const int32_t begin = rows.offsets[row], end = rows.offsets[row + 1];
    if (end < begin || end > rows.capacity) return false;
  }
  uint32_t most = 0;
  for (int64_t at = 0; at < rows.Count(); ++at) most = std::max<uint32_t>(most, rows.cols[at]);
  return rows.Count() > 0 && most < rows.n_cols;
}

struct Transpose {
  std::vector<int32_t> offsets;
  Scratch<int32_t> cols, sources;

  explicit Transpose(const Rows& rows)
      : offsets(rows.n_cols + 2), cols(rows.Count()), sources(rows.Count()) {
    for (int64_t at = 0; at < rows.Count(); ++at) ++offsets[rows.cols[at] + 2];
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    for (int32_t row = 0, at = 0; row < rows.n_rows; ++row) {
      for (const int32_t end = rows.offsets[row + 1]; at < end; ++at) {
        const int32_t to = offsets[rows.cols[at] + 1]++;
        cols[to] = row, sources[to] = at;
      }
    }
  }
};

// Writes the rows [begin, end) in order of length, and appends their groups. Rows of one length
// keep their order, since neighbours tend to share columns.
void GroupRows(const int32_t* offsets, int32_t begin, int32_t end, int32_t* rows,
               std::vector<RowGroup>& groups) {
  constexpr int32_t kLong = 256;  // Longer rows are taken singly anyway.
  const auto length = [=](int32_t row) { return offsets[row + 1] - offsets[row]; };
  int32_t next[kLong + 2] = {};
  for (int32_t row = begin; row < end; ++row) ++next[Min(length(row), kLong) + 1];
  std::partial_sum(next, std::end(next), next);
  for (int32_t row = begin; row < end; ++row) rows[next[Min(length(row), kLong)]++] = row;
  for (int32_t i = 0; i < end - begin; ++i) {
    if (i == 0 || length(rows[i]) != groups.back().length) groups.push_back({length(rows[i]), 0});
    ++groups.back().count;
  }
}

// A task's values stay in the first-level cache, while its rows jump about among them.
constexpr int64_t kTaskWork = 1 << 13, kRowCost = 2;

// The lists of a schedule that do not have an item for each entry.
struct Order {
  std::vector<ScheduleTask> tasks;
  std::vector<RowGroup> groups;
  std::vector<int32_t> rows;

  explicit Order(const Rows& pattern) : rows(pattern.n_rows) {
    const auto work_before = [&](int64_t row) { return pattern.offsets[row] + kRowCost * row; };
    const int64_t work = work_before(pattern.n_rows);
    const Chunks shares{work, CeilDiv(work, kTaskWork)};
    for (int32_t share = 0, begin = 0, end; begin < pattern.n_rows; ++share, begin = end) {
      end = PartitionPoint(begin, pattern.n_rows,
                           [&](int64_t row) { return work_before(row) < shares.end(share); });
      if (end == begin) continue;
      tasks.push_back(
          {int32_t(groups.size()), begin, pattern.offsets[begin], pattern.IsLocal(begin, end)});
      GroupRows(pattern.offsets, begin, end, &rows[begin], groups);
    }
    tasks.push_back({int32_t(groups.size()), int32_t(pattern.n_rows), int32_t(pattern.Count()), 0});
  }
};

// Lists what `from` has for each entry, with the rows in their new order.
template <class T>
void ListEntries(const Rows& pattern, const Order& order, const int32_t* from, const T* list) {
  T* to = const_cast<T*>(list);
  for (const int32_t row : order.rows) {
    to = std::copy(from + pattern.offsets[row], from + pattern.offsets[row + 1], to);
  }
}

// With `sources`, the pattern is a transpose.
int64_t WriteSchedule(const Rows& pattern, const int32_t* sources, int32_t* words, int64_t room) {
  // One thread would be left with such a row, which the usual kernels share out.
  const int64_t too_long = Max(pattern.Count() / 16, 1 << 14);
  for (int64_t row = 0; row < pattern.n_rows; ++row) {
    if (pattern.offsets[row + 1] - pattern.offsets[row] > too_long) return 0;
  }
  const Order order(pattern);
  const ScheduleHeader header{kScheduleVersion,             int32_t(pattern.n_rows),
                              int32_t(pattern.n_cols),      int32_t(pattern.capacity),
                              sources != nullptr,           int32_t(order.tasks.size() - 1),
                              int32_t(order.groups.size()), int32_t(pattern.Count())};
  const int64_t size = Schedule::Words(header);
  if (size > room) return 0;
  std::fill_n(words, size, 0);
  const Schedule lists(new (words) ScheduleHeader(header));
  std::copy(order.tasks.begin(), order.tasks.end(), const_cast<ScheduleTask*>(lists.tasks));
  std::copy(order.groups.begin(), order.groups.end(), const_cast<RowGroup*>(lists.groups));
  std::copy(order.rows.begin(), order.rows.end(), const_cast<int32_t*>(lists.rows));
  if (sources) {
    ListEntries(pattern, order, sources, lists.places);
  } else {
    std::transform(order.rows.begin(), order.rows.end(), const_cast<int32_t*>(lists.places),
                   [&](int32_t row) { return pattern.offsets[row]; });
  }
  if (header.HasShortColumns()) {
    ListEntries(pattern, order, pattern.cols, static_cast<const uint16_t*>(lists.cols));
  } else {
    ListEntries(pattern, order, pattern.cols, static_cast<const int32_t*>(lists.cols));
  }
  return size;
}

}  // namespace
}  // namespace jsparse

// Enough words for the schedule of any pattern with these sizes.
extern "C" __attribute__((visibility("default"))) int64_t jsparse_schedule_room(
    int64_t n_rows, int64_t n_cols, int64_t count, int64_t transposed) {
  using namespace jsparse;
  if (transposed) std::swap(n_rows, n_cols);
  ScheduleHeader most{};
  most.n_rows = most.n_groups = n_rows, most.n_cols = n_cols, most.n_entries = count;
  most.is_transposed = transposed, most.n_tasks = CeilDiv(count + kRowCost * n_rows, kTaskWork);
  return Schedule::Words(most);
}

// Writes a schedule, and returns how many words it took, or 0 if the pattern suits none.
// The caller allocates ahead, since a Python callback that is interrupted returns a wild pointer.
extern "C" __attribute__((visibility("default"))) int64_t jsparse_inspect(
    const int32_t* offsets, const int32_t* cols, int64_t n_rows, int64_t n_cols, int64_t capacity,
    int64_t transposed, int32_t* words, int64_t room) try {
  using namespace jsparse;
  const Rows rows{offsets, cols, n_rows, n_cols, capacity};
  if (!IsSound(rows)) return 0;
  if (!transposed) return WriteSchedule(rows, nullptr, words, room);
  const Transpose mirror(rows);
  return WriteSchedule({mirror.offsets.data(), mirror.cols.get(), n_cols, n_rows, capacity},
                       mirror.sources.get(), words, room);
} catch (const std::bad_alloc&) {
  return 0;
}
