// Putting matrices together: run by run, and as a Kronecker product.
#include <algorithm>
#include <cstring>
#include <vector>

#include "row_tasks.h"
#include "runs.h"

namespace jsparse {
namespace {

constexpr int64_t kLongRun = 256;  // Shorter ones do not repay a call to memcpy.

struct Part {
  Rows runs;
  const void* items;
  int64_t shift;
};

// Writes the entries [begin, end) of the result, each of `width` words.
template <class Word>
void JoinRange(const std::vector<Part>& parts, int64_t width, Word fill, Word* out, int64_t begin,
               int64_t end) {
  const auto before = [&](int64_t run) {
    int64_t total = 0;
    for (const Part& part : parts) total += part.runs.Start(run);
    return total;
  };
  const int64_t n_runs = parts[0].runs.n_rows;
  int64_t run = PartitionPoint(0, n_runs, [&](int64_t r) { return before(r + 1) <= begin; });
  int64_t skip = Max(begin - before(run), 0), at = begin;
  for (; run < n_runs && at < end; ++run) {
    for (const Part& part : parts) {
      const int64_t start = part.runs.Start(run), length = Max(part.runs.Start(run + 1) - start, 0);
      const int64_t skipped = Min(skip, length), first = start + skipped;
      const int64_t count = Min(length - skipped, end - at);
      const Word *from = static_cast<const Word*>(part.items) + first * width, shift = part.shift;
      Word* to = out + at * width;
      if (shift == 0 && count * width > kLongRun) {
        std::memcpy(to, from, count * width * sizeof(Word));
      } else {
        Overshooting(count * width, Min(end - at, part.runs.capacity - first) * width,
                     [=](int64_t i) { to[i] = from[i] + shift; });
      }
      skip -= skipped, at += count;
    }
  }
  std::fill(out + at * width, out + end * width, fill);
}

// The offsets of each part's runs, each part's items, and a scalar -> the first run of every part,
// then the second and so on, and then the scalar. Attributes: what to add to each part's integers.
void JoinRunsKernel(const Call& call) {
  const Buffer &out = call.out(0), &fill = call.in(2 * call.attributes.size());
  const int64_t width = out.size(1);
  std::vector<Part> parts;
  for (size_t i = 0; i < call.attributes.size(); ++i) {
    const Buffer &offsets = call.in(i), &items = call.in(call.attributes.size() + i);
    Require(offsets.size() > 0 && offsets.size() == call.in(0).size() && items.size(1) == width &&
                items.item_bytes == out.item_bytes,
            "the parts do not fit each other");
    const Rows runs{offsets.as<int32_t>(), nullptr, offsets.size() - 1, 0, items.dim(0)};
    parts.push_back({runs, items.data, call.attributes[i]});
  }
  Require(!parts.empty() && fill.size() == 1 && fill.item_bytes == out.item_bytes, "no filler");
  const auto join = [&](auto word) {
    std::memcpy(&word, fill.data, sizeof word);
    call.pool.ForRange(out.dim(0), (1 << 15) / (width + 1), [&](int64_t begin, int64_t end) {
      JoinRange(parts, width, word, static_cast<decltype(word)*>(out.data), begin, end);
    });
  };
  switch (out.item_bytes) {
    case 1: return join(uint8_t{});
    case 2: return join(uint16_t{});
    case 4: return join(uint32_t{});
    case 8: return join(uint64_t{});
    default: Require(false, "items are too wide");
  }
}

// Offsets and cols of x and y -> the offsets and cols of their Kronecker product, and the source in
// x and in y of each entry that fits. Attributes: the numbers of columns.
void KronRowsKernel(const Call& call) {
  const Rows x = ReadRows(call.in(0), call.in(1), call.attributes.at(0));
  const Rows y = ReadRows(call.in(2), call.in(3), call.attributes.at(1));
  const int64_t room = call.out(1).size(), n_rows = x.n_rows * y.n_rows;
  Require(call.out(0).size() == n_rows + 1 && call.out(2).size() == room &&
              call.out(3).size() == room,
          "results do not fit the matrices");
  int32_t *offsets = call.out(0).as<int32_t>(), *cols = call.out(1).as<int32_t>();
  int32_t *x_source = call.out(2).as<int32_t>(), *y_source = call.out(3).as<int32_t>();
  const auto length = [](const Rows& m, int64_t row) { return Max(m.Start(row + 1) - m.Start(row), 0); };
  for (int64_t i = 0, row = 0; i < x.n_rows; ++i) {
    for (int64_t k = 0; k < y.n_rows; ++k) offsets[++row] = Saturated(length(x, i) * length(y, k));
  }
  Accumulate(offsets, n_rows, room);

  const Rows out{offsets, cols, n_rows, 0, room};
  call.pool.ForRange(out.Count(), 1 << 14, [&, x, y](int64_t begin, int64_t end) {
    out.ForEachShare(out.RowOf(begin), begin, end, [=](int64_t row, int64_t at, int64_t stop) {
      const int64_t k = row % y.n_rows, y_start = y.Start(k), y_length = length(y, k);
      int64_t a = x.Start(row / y.n_rows) + (at - offsets[row]) / y_length;
      for (int64_t b = (at - offsets[row]) % y_length; at < stop; ++a, b = 0) {
        const uint32_t base = uint32_t(x.cols[a]) * uint32_t(y.n_cols);
        for (const int64_t last = Min(stop, at + y_length - b); at < last; ++at, ++b) {
          cols[at] = static_cast<int32_t>(base + y.cols[y_start + b]);
          x_source[at] = static_cast<int32_t>(a), y_source[at] = static_cast<int32_t>(y_start + b);
        }
      }
    });
  });
  FillFrom(call.pool, call.out(1), out.Count(), x.n_cols * y.n_cols);
  for (const int side : {2, 3}) FillFrom(call.pool, call.out(side), out.Count(), -1);
}

JSPARSE_KERNEL(join_runs, JoinRunsKernel);
JSPARSE_KERNEL(kron_rows, KronRowsKernel);

}  // namespace
}  // namespace jsparse
