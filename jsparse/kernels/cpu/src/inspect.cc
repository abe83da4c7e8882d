// Writes the schedule of a known pattern. Python calls it without XLA.
#include <algorithm>
#include <new>
#include <numeric>
#include <vector>

#include "pool.h"
#include "row_tasks.h"
#include "schedule.h"
#include "scratch.h"
#include "transpose.h"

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

// A task's values stay in the first-level cache, while its rows jump about among them.
constexpr int64_t kTaskWork = 1 << 13, kRowCost = 2;

// The lists of a schedule that do not have an item for each entry. A row on its own counts as a
// tile of height 1.
class Order {
 public:
  std::vector<ScheduleTask> tasks;
  std::vector<RowGroup> groups;
  std::vector<int32_t> rows;

  explicit Order(const Rows& pattern) : rows(pattern.n_rows), pattern_(pattern) {
    const auto work_before = [&](int64_t row) { return pattern.offsets[row] + kRowCost * row; };
    const int64_t work = work_before(pattern.n_rows);
    const Chunks shares{work, CeilDiv(work, kTaskWork)};
    for (int32_t share = 0, begin = 0, end; begin < pattern.n_rows; ++share, begin = end) {
      end = PartitionPoint(begin, pattern.n_rows,
                           [&](int64_t row) { return work_before(row) < shares.end(share); });
      AddTasks(begin, end);
    }
    tasks.push_back(next_);
  }

 private:
  int32_t Length(int32_t row) const { return pattern_.offsets[row + 1] - pattern_.offsets[row]; }

  // One task for each height of tile among the rows [begin, end).
  void AddTasks(int32_t begin, int32_t end) {
    constexpr int32_t kShortest = 8;  // Shorter rows gain more from a large group.
    for (int32_t row = begin, stop; row < end; row = stop) {
      for (stop = row + 1; stop < end && RepeatsLastRow(pattern_, stop, kShortest);) ++stop;
      if (stop == row + 1) {
        first_rows_[0].push_back(row);
        continue;
      }
      const Chunks tiles{stop - row, CeilDiv(stop - row, kTallestTile)};
      for (int64_t tile = 0; tile < tiles.count; ++tile) {
        first_rows_[tiles.end(tile) - tiles.begin(tile) - 1].push_back(row + tiles.begin(tile));
      }
    }
    const bool is_local = pattern_.IsLocal(begin, end);
    for (int32_t height = 1; height <= kTallestTile; ++height) {
      std::vector<int32_t>& first_rows = first_rows_[height - 1];
      if (!first_rows.empty()) AddTask(first_rows, height, is_local);
      first_rows.clear();
    }
  }

  // Tiles of one length keep their order, since neighbours tend to share columns.
  void AddTask(const std::vector<int32_t>& first_rows, int32_t height, bool is_local) {
    constexpr int32_t kLong = 256;  // Longer rows are taken singly anyway.
    next_.height = height, next_.is_local = is_local;
    tasks.push_back(next_);
    const int32_t count = first_rows.size() * height;
    int32_t *own = &rows[next_.row], places[kLong + 2] = {};
    for (const int32_t row : first_rows) places[Min(Length(row), kLong) + 1] += height;
    std::partial_sum(places, std::end(places), places);
    for (const int32_t row : first_rows) {
      int32_t& place = places[Min(Length(row), kLong)];
      for (int32_t i = 0; i < height; ++i) own[place++] = row + i;
    }
    int32_t listed = 0;
    for (int32_t i = 0; i < count; i += height) {
      if (i == 0 || Length(own[i]) != groups.back().length) groups.push_back({Length(own[i]), 0});
      groups.back().count += height;
      listed += Length(own[i]);
    }
    next_.group = groups.size(), next_.row += count;
    next_.entry += listed * height, next_.col += listed;
  }

  const Rows pattern_;
  ScheduleTask next_{};
  std::vector<int32_t> first_rows_[kTallestTile];
};

// Lists what `from` has for each entry, with the rows in their new order. With `once_a_tile`, only
// the first row of each tile is listed.
template <class T>
void ListEntries(const Rows& pattern, const Order& order, const int32_t* from, bool once_a_tile,
                 const T* list) {
  T* to = const_cast<T*>(list);
  for (const ScheduleTask* task = order.tasks.data(); task < &order.tasks.back(); ++task) {
    for (int32_t i = task->row; i < task[1].row; i += once_a_tile ? task->height : 1) {
      const int32_t begin = pattern.offsets[order.rows[i]], end = pattern.offsets[order.rows[i] + 1];
      to = std::copy(from + begin, from + end, to);
    }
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
                              int32_t(order.groups.size()), int32_t(pattern.Count()),
                              order.tasks.back().col};
  const int64_t size = Schedule::Words(header);
  if (size > room) return 0;
  std::fill_n(words, size, 0);
  const Schedule lists(new (words) ScheduleHeader(header));
  std::copy(order.tasks.begin(), order.tasks.end(), const_cast<ScheduleTask*>(lists.tasks));
  std::copy(order.groups.begin(), order.groups.end(), const_cast<RowGroup*>(lists.groups));
  std::copy(order.rows.begin(), order.rows.end(), const_cast<int32_t*>(lists.rows));
  if (sources) {
    ListEntries(pattern, order, sources, false, lists.places);
  } else {
    std::transform(order.rows.begin(), order.rows.end(), const_cast<int32_t*>(lists.places),
                   [&](int32_t row) { return pattern.offsets[row]; });
  }
  if (header.HasShortColumns()) {
    ListEntries(pattern, order, pattern.cols, true, static_cast<const uint16_t*>(lists.cols));
  } else {
    ListEntries(pattern, order, pattern.cols, true, static_cast<const int32_t*>(lists.cols));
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
  most.n_rows = most.n_groups = n_rows, most.n_cols = n_cols;
  most.n_entries = most.n_listed_cols = count, most.is_transposed = transposed;
  most.n_tasks = kTallestTile * CeilDiv(count + kRowCost * n_rows, kTaskWork);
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
  const Scratch<int32_t> starts(n_cols + 1), row_of(rows.Count()), sources(rows.Count());
  TransposeRows(rows, starts.get(), row_of.get(), sources.get(), Pool());
  const Rows mirror{starts.get(), row_of.get(), n_cols, n_rows, capacity};
  return WriteSchedule(mirror, sources.get(), words, room);
} catch (const std::bad_alloc&) {
  return 0;
}
