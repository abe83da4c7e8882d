// The union of two patterns, and the sum of values on it.
#include <algorithm>
#include <numeric>
#include <vector>

#include "row_tasks.h"
#include "scratch.h"
#include "stretches.h"

namespace jsparse {
namespace {

// A step of a merge waits for the step before it, so each task advances several parts in turn.
constexpr int kLanes = 4;
constexpr int64_t kPartSize = 2048;

// One matrix's entries [begin, end).
struct Span {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

// The rows [row, row_end), which give the union `count` entries from `first_slot` on.
struct Part {
  int64_t row, row_end;
  Span spans[2];
  int64_t count = 0, first_slot = 0;
};

struct Union {
  Rows sides[2];
  int32_t *offsets, *cols, *slots[2];
};

// The parts of one task. If both matrices have the same entries there, nothing needs merging.
struct Group {
  Part parts[kLanes];
  bool is_shared = false;

  Part Whole() const {
    const Part &first = parts[0], &last = parts[kLanes - 1];
    const auto span = [&](int side) { return Span{first.spans[side].begin, last.spans[side].end}; };
    return {first.row, last.row_end, {span(0), span(1)}, 0, first.first_slot};
  }
};

// Finds each part's rows, and its entries, which follow the last part's whatever the offsets hold.
std::vector<Group> CutIntoGroups(const Rows& x, const Rows& y) {
  const auto work_before = [&](int64_t row) { return x.Start(row) + y.Start(row) + row; };
  std::vector<Group> groups(work_before(x.n_rows) / (kLanes * kPartSize) + 1);
  const Chunks chunks{work_before(x.n_rows), int64_t(groups.size()) * kLanes};
  Part last{};
  for (int64_t chunk = 0; chunk < chunks.count; ++chunk) {
    const int64_t limit = chunks.end(chunk), most = Min(x.n_rows, last.row_end + kPartSize + 1);
    const int64_t end =
        chunk + 1 == chunks.count
            ? x.n_rows
            : PartitionPoint(last.row_end, most, [&](int64_t row) { return work_before(row) < limit; });
    const auto after = [&](Span span, const Rows& rows) {
      return Span{span.end, Max(span.end, rows.Start(end))};
    };
    last = {last.row_end, end, {after(last.spans[0], x), after(last.spans[1], y)}};
    groups[chunk / kLanes].parts[chunk % kLanes] = last;
  }
  return groups;
}

bool HasSameEntries(const Union& job, const Part& part) {
  const auto& [x, y] = job.sides;
  const auto& [a, b] = part.spans;
  if (a.size() != b.size()) return false;
  uint32_t differs = 0;
  for (int64_t row = part.row; row < part.row_end; ++row) {
    differs |= uint32_t(x.offsets[row]) - y.offsets[row] - uint32_t(a.begin - b.begin);
  }
  return !differs && std::equal(x.cols + a.begin, x.cols + a.end, y.cols + b.begin);
}

// Writes the offsets and slots, counted from each part's start. Entries are compared by keys that
// hold their row too, so that the end of a row takes no branch.
void Merge(const Union job, Group& group) {
  constexpr uint64_t kEnd = ~uint64_t{0};
  const Part whole = group.Whole();
  const int64_t room = whole.spans[0].size() + whole.spans[1].size() + 2 * kLanes;
  const Scratch<uint64_t> key_buffer(room);
  const Scratch<int32_t> slot_buffer(room);
  uint64_t* keys = key_buffer.get();
  int32_t* slots = slot_buffer.get();

  Span lists[kLanes][2];
  for (int64_t lane = 0, at = 0; lane < kLanes; ++lane) {
    for (const int side : {0, 1}) {
      const Span span = group.parts[lane].spans[side];
      ForEachEntry(job.sides[side], span.begin, span.end, [&, at](int64_t entry, int32_t row) {
        keys[at + entry - span.begin] = uint64_t(row) << 32 | uint32_t(job.sides[side].cols[entry]);
      });
      lists[lane][side] = {at, at + span.size()};
      keys[at + span.size()] = kEnd;
      at += span.size() + 1;
    }
  }

  const auto step = [=](int64_t& i, int64_t& j, int64_t slot) {
    // Both slots are written, and the one that was not taken is written again later.
    const uint64_t a = keys[i], b = keys[j];
    slots[i] = slots[j] = static_cast<int32_t>(slot);
    i += a <= b;
    j += b <= a;
  };
  int64_t i[kLanes], j[kLanes], together = 0;
  const auto sure_steps = [&](int lane) {
    return Max(lists[lane][0].end - i[lane], lists[lane][1].end - j[lane]);
  };
  for (int lane = 0; lane < kLanes; ++lane) {
    i[lane] = lists[lane][0].begin, j[lane] = lists[lane][1].begin;
  }
  for (int64_t steps = 1; steps > 0;) {
    steps = room;
    for (int lane = 0; lane < kLanes; ++lane) steps = Min(steps, sure_steps(lane));
    for (const int64_t stop = together + steps; together < stop; ++together) {
      for (int lane = 0; lane < kLanes; ++lane) step(i[lane], j[lane], together);
    }
  }

  for (int lane = 0; lane < kLanes; ++lane) {
    Part& part = group.parts[lane];
    int64_t count = together, x = i[lane], y = j[lane];
    while (x < lists[lane][0].end || y < lists[lane][1].end) step(x, y, count++);
    slots[x] = slots[y] = static_cast<int32_t>(part.count = count);
    const auto first_slot = [&](int side, int64_t row) {
      const Span span = part.spans[side];
      const int64_t entry = std::clamp(job.sides[side].Start(row), span.begin, span.end);
      return slots[lists[lane][side].begin + entry - span.begin];
    };
    for (int64_t row = part.row; row < part.row_end; ++row) {
      job.offsets[row] = std::min(first_slot(0, row), first_slot(1, row));
    }
    for (const int side : {0, 1}) {
      const Span list = lists[lane][side];
      std::copy(slots + list.begin, slots + list.end, job.slots[side] + part.spans[side].begin);
    }
  }
}

// Moves a merged part's offsets and slots to where it starts, and writes its columns.
void PlaceMerged(const Union job, const Part part) {
  const int32_t first = static_cast<int32_t>(part.first_slot);
  for (int64_t row = part.row; row < part.row_end; ++row) job.offsets[row] += first;
  for (const int side : {0, 1}) {
    const auto [begin, end] = part.spans[side];
    int32_t* slots = job.slots[side];
    for (int64_t entry = begin; entry < end; ++entry) slots[entry] += first;
#pragma GCC unroll 4
    for (int64_t entry = begin; entry < end; ++entry) {
      job.cols[slots[entry]] = job.sides[side].cols[entry];
    }
  }
}

void PlaceShared(const Union job, const Part part) {
  const auto [begin, end] = part.spans[0];
  const uint32_t shift = part.first_slot - begin;
  for (int64_t row = part.row; row < part.row_end; ++row) {
    job.offsets[row] = static_cast<int32_t>(job.sides[0].offsets[row] + shift);
  }
  std::copy(job.sides[0].cols + begin, job.sides[0].cols + end, job.cols + part.first_slot);
  for (const int side : {0, 1}) {
    int32_t* slots = job.slots[side] + part.spans[side].begin;
    std::iota(slots, slots + (end - begin), static_cast<int32_t>(part.first_slot));
  }
}

// Offsets and cols of x and y -> those of the union, and where each entry of x and y is in it.
void UniteRowsKernel(const Call& call) {
  const int64_t n_cols = call.attributes.at(0);
  const Rows x = ReadRows(call.in(0), call.in(1), n_cols), y = ReadRows(call.in(2), call.in(3), n_cols);
  const auto result = [&](int i) { return call.out(i).as<int32_t>(); };
  const Union job{{x, y}, result(0), result(1), {result(2), result(3)}};
  const int64_t room = x.capacity + y.capacity;
  Require(x.n_rows == y.n_rows && call.out(0).size() == x.n_rows + 1 && call.out(1).size() == room &&
              call.out(2).size() == x.capacity && call.out(3).size() == y.capacity,
          "results do not fit the matrices");
  std::vector<Group> groups = CutIntoGroups(x, y);
  const auto for_each_group = [&](auto body) {
    call.pool.ForRange(groups.size(), 2, [&](int64_t begin, int64_t end) {
      for (int64_t g = begin; g < end; ++g) body(g, groups[g]);
    });
  };
  for_each_group([&](int64_t, Group& group) {
    group.is_shared = HasSameEntries(job, group.Whole());
    if (!group.is_shared) return Merge(job, group);
    group.parts[0].count = group.Whole().spans[0].size();
  });
  int64_t total = 0;
  for (Group& group : groups) {
    for (Part& part : group.parts) part.first_slot = std::exchange(total, total + part.count);
  }
  job.offsets[x.n_rows] = static_cast<int32_t>(total);

  const Chunks padding{room - total, int64_t(groups.size())};
  for_each_group([&](int64_t g, const Group& group) {
    if (group.is_shared) {
      PlaceShared(job, group.Whole());
    } else {
      for (const Part& part : group.parts) PlaceMerged(job, part);
    }
    int32_t* rest = job.cols + total;
    std::fill(rest + padding.begin(g), rest + padding.end(g), static_cast<int32_t>(n_cols));
  });
  for (const int side : {0, 1}) {
    int32_t* slots = job.slots[side];
    std::fill(slots + groups.back().Whole().spans[side].end, slots + job.sides[side].capacity, -1);
  }
}

// Slots rise, and those of padding are -1, so as unsigned numbers they are sorted.
int64_t FirstFrom(const Buffer& slots, int64_t begin) {
  const int32_t* slot = slots.as<int32_t>();
  return PartitionPoint(0, slots.size(), [=](int64_t at) { return uint32_t(slot[at]) < begin; });
}

// The values for the slots [begin, end), if there is one for each of them, or else null.
template <class T>
const T* ValuesForAll(const Buffer& slots, const Buffer& values, int64_t begin, int64_t end) {
  const int64_t first = FirstFrom(slots, begin), last = first + end - begin - 1;
  const bool has_all = begin < end && last < slots.size() && slots.as<int32_t>()[last] == end - 1;
  return has_all ? values.as<T>() + first * values.size(1) : nullptr;
}

// Adds the values whose slots lie in [begin, end).
template <class T, class Width>
void AddRange(const Buffer& slots, const Buffer& values, T sign, Width width, T* out, int64_t begin,
              int64_t end) {
  const int32_t* slot = slots.as<int32_t>();
  const T* from = values.as<T>();
  const auto add = [=](int64_t i, int64_t count) {
    T* to = out + slot[i] * int64_t{width};
#pragma omp simd
    for (int64_t j = 0; j < count * width; ++j) to[j] += sign * from[i * width + j];
  };
  const int64_t size = slots.size();
  int64_t i = FirstFrom(slots, begin);
  const auto is_inside = [&](int64_t at) { return uint64_t(slot[at] - begin) < uint64_t(end - begin); };
  while (i + kStretch <= size && is_inside(i)) {
    if (IsStretch(slot + i, end)) {
      add(i, kStretch);
      i += kStretch;
      continue;
    }
    for (int k = 0; k < kStretch && is_inside(i); ++k) add(i++, 1);
  }
  while (i < size && is_inside(i)) add(i++, 1);
}

// Slots and values of x and y -> x + y, or x - y if the attribute is set.
void AddAtSlotsKernel(const Call& call) {
  const Buffer& result = call.out(0);
  const int64_t width = result.size(1);
  for (const int side : {0, 2}) {
    const Buffer& values = call.in(side + 1);
    Require(values.dim(0) == call.in(side).size() && values.size(1) == width, "values do not fit slots");
  }
  WithFloatType(result, [&](auto zero) {
    using T = decltype(zero);
    T* out = result.as<T>();
    const T sign = call.attributes.at(0) ? -1 : 1;
    const auto add = [&](int64_t begin, int64_t end) {
      const T* x = ValuesForAll<T>(call.in(0), call.in(1), begin, end);
      const T* y = ValuesForAll<T>(call.in(2), call.in(3), begin, end);
      if (x && y) {
        T* to = out + begin * width;
        // Starting from zero gives a zero the same sign as below.
        for (int64_t i = 0, n = (end - begin) * width; i < n; ++i) to[i] = T{0} + x[i] + sign * y[i];
        return;
      }
      const auto add_both = [&](auto fixed_width) {
        AddRange(call.in(0), call.in(1), T{1}, fixed_width, out, begin, end);
        AddRange(call.in(2), call.in(3), sign, fixed_width, out, begin, end);
      };
      std::fill(out + begin * width, out + end * width, zero);
      width == 1 ? add_both(std::integral_constant<int, 1>()) : add_both(width);
    };
    // Each task takes a share of the padding too, so that a thread meets the slots that it wrote.
    const int64_t stored = Min(uint32_t(call.in(4).as<int32_t>()[0]), result.dim(0));
    const int64_t tasks = Chunks::OfAtLeast((1 << 15) / (width + 1), result.dim(0)).count;
    const Chunks entries{stored, tasks}, padding{result.dim(0) - stored, tasks};
    call.pool.For(tasks, [&](int64_t task) {
      add(entries.begin(task), entries.end(task));
      add(stored + padding.begin(task), stored + padding.end(task));
    });
  });
}

JSPARSE_KERNEL(unite_rows, UniteRowsKernel);
JSPARSE_KERNEL(add_at_slots, IfValid<AddAtSlotsKernel>);

}  // namespace
}  // namespace jsparse
