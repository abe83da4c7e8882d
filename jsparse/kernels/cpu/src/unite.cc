// The union of two patterns, and the sum of values on it.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "row_tasks.h"

namespace jsparse {
namespace {

// Rows [row, row_end), whose entries are [x, x_end) and [y, y_end). It writes from x + y on,
// where there is certainly room, and is moved down once all counts are known.
struct Part {
  int64_t row, row_end, x, x_end, y, y_end;
  int64_t count = 0, destination = 0;
};

struct Union {
  Rows x, y;
  int32_t *offsets, *cols, *x_slots, *y_slots;
};

std::vector<Part> CutIntoParts(const Rows& x, const Rows& y, int64_t threads) {
  const auto work_before = [&](int64_t row) { return x.Start(row) + y.Start(row) + 4 * row; };
  const Chunks chunks = Chunks::OfAtLeast(1 << 14, work_before(x.n_rows), 4 * threads);
  std::vector<Part> parts;
  Part last{};
  for (int64_t chunk = 0; chunk < chunks.count; ++chunk) {
    const int64_t end = chunk + 1 == chunks.count
                            ? x.n_rows
                            : PartitionPoint(last.row_end, x.n_rows, [&](int64_t row) {
                                return work_before(row) < chunks.end(chunk);
                              });
    last = {last.row_end, end, last.x_end, Max(last.x_end, x.Start(end)), last.y_end,
            Max(last.y_end, y.Start(end))};
    parts.push_back(last);
  }
  return parts;
}

// Offsets and slots are left relative to the part's start.
void Merge(const Union job, Part& part) {
  int32_t* cols = job.cols + part.x + part.y;
  int64_t i = part.x, j = part.y;
  int32_t count = 0;
  for (int64_t row = part.row; row < part.row_end; ++row) {
    job.offsets[row] = count;
    const int64_t x_stop = Min(job.x.Start(row + 1), part.x_end);
    const int64_t y_stop = Min(job.y.Start(row + 1), part.y_end);
    const int32_t *x_row = job.x.cols + i, *y_row = job.y.cols + j;
    if (const int64_t length = x_stop - i;
        length > 0 && length == y_stop - j && std::equal(x_row, x_row + length, y_row)) {
      std::copy_n(x_row, length, cols + count);
      std::iota(job.x_slots + i, job.x_slots + x_stop, count);
      std::iota(job.y_slots + j, job.y_slots + y_stop, count);
      i += length, j += length, count += length;
    }
    while (i < x_stop && j < y_stop) {
      // Both slots are written, and the one that was not taken is written again later.
      const int32_t a = job.x.cols[i], b = job.y.cols[j];
      job.x_slots[i] = job.y_slots[j] = count;
      cols[count++] = std::min(a, b);
      i += a <= b;
      j += b <= a;
    }
    for (; i < x_stop; ++i) cols[job.x_slots[i] = count++] = job.x.cols[i];
    for (; j < y_stop; ++j) cols[job.y_slots[j] = count++] = job.y.cols[j];
  }
  part.count = count;
}

void Shift(int32_t* numbers, int64_t begin, int64_t end, uint32_t by) {
  for (int64_t i = begin; i < end; ++i) numbers[i] = static_cast<int32_t>(numbers[i] + by);
}

// Offsets and cols of x and y -> those of the union, and where each entry of x and y is in it.
void UniteRowsKernel(const Call& call) {
  const int64_t n_cols = call.attributes.at(0);
  const Union job{ReadRows(call.in(0), call.in(1), n_cols), ReadRows(call.in(2), call.in(3), n_cols),
                  call.out(0).as<int32_t>(), call.out(1).as<int32_t>(), call.out(2).as<int32_t>(),
                  call.out(3).as<int32_t>()};
  const int64_t room = job.x.capacity + job.y.capacity;
  Require(job.x.n_rows == job.y.n_rows && call.out(0).size() == job.x.n_rows + 1 &&
              call.out(1).size() == room && call.out(2).size() == job.x.capacity &&
              call.out(3).size() == job.y.capacity,
          "results do not fit the matrices");
  std::vector<Part> parts = CutIntoParts(job.x, job.y, call.pool.threads());
  call.pool.For(parts.size(), [&](int64_t p) { Merge(job, parts[p]); });
  int64_t total = 0;
  for (Part& part : parts) part.destination = std::exchange(total, total + part.count);
  job.offsets[job.x.n_rows] = static_cast<int32_t>(total);

  call.pool.For(parts.size() > 1 ? 2 : 1, [&](int64_t task) {
    for (const Part& part : parts) {
      if (task == 0) {
        const int32_t* from = job.cols + part.x + part.y;
        if (part.count) std::memmove(job.cols + part.destination, from, part.count * sizeof(*from));
      } else {
        Shift(job.offsets, part.row, part.row_end, part.destination);
        Shift(job.x_slots, part.x, part.x_end, part.destination);
        Shift(job.y_slots, part.y, part.y_end, part.destination);
      }
    }
    if (task == 0) std::fill(job.cols + total, job.cols + room, static_cast<int32_t>(n_cols));
  });
  std::fill(job.x_slots + parts.back().x_end, job.x_slots + job.x.capacity, -1);
  std::fill(job.y_slots + parts.back().y_end, job.y_slots + job.y.capacity, -1);
}

// Slots rise, and those of padding are -1, so as unsigned numbers they are sorted.
template <class T, class Width>
void AddRange(const Buffer& slots, const Buffer& values, T sign, Width width, T* out, int64_t begin,
              int64_t end) {
  const auto* slot = reinterpret_cast<const uint32_t*>(slots.as<int32_t>());
  const T* from = values.as<T>();
  const int64_t size = slots.size();
  int64_t i = PartitionPoint(0, size, [=](int64_t at) { return slot[at] < begin; });
  for (; i < size && uint64_t(slot[i] - begin) < uint64_t(end - begin); ++i) {
    for (int64_t j = 0; j < width; ++j) out[slot[i] * int64_t{width} + j] += sign * from[i * width + j];
  }
}

// Slots and values of x and y -> x + y, or x - y if the attribute is set.
void AddAtSlotsKernel(const Call& call) {
  const Buffer& result = call.out(0);
  const int64_t width = result.size(1);
  for (const int side : {0, 2}) {
    Require(call.in(side + 1).size() == call.in(side).size() * width, "values do not fit slots");
  }
  WithFloatType(result, [&](auto zero) {
    using T = decltype(zero);
    T* out = result.as<T>();
    const T sign = call.attributes.at(0) ? -1 : 1;
    call.pool.ForRange(result.dim(0), (1 << 15) / (width + 1), [&](int64_t begin, int64_t end) {
      const auto add_both = [&](auto fixed_width) {
        AddRange(call.in(0), call.in(1), T{1}, fixed_width, out, begin, end);
        AddRange(call.in(2), call.in(3), sign, fixed_width, out, begin, end);
      };
      std::fill(out + begin * width, out + end * width, zero);
      width == 1 ? add_both(std::integral_constant<int, 1>()) : add_both(width);
    });
  });
}

JSPARSE_KERNEL(unite_rows, UniteRowsKernel);
JSPARSE_KERNEL(add_at_slots, IfValid<AddAtSlotsKernel>);

}  // namespace
}  // namespace jsparse
