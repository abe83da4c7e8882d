// Index work on compressed rows: to and from row numbers.
#include <algorithm>
#include <vector>

#include "row_tasks.h"

namespace jsparse {
namespace {

constexpr int64_t kGrain = 1 << 15;

// offsets[r] = the number of entries whose row is below r, for r in [row, row_end).
// The answers lie in entries [begin, end].
void FindRowStarts(const int32_t* rows, int64_t begin, int64_t end, int64_t row, int64_t row_end,
                   int32_t* offsets) {
  // Searches in one window are short, free of branches and independent of each other.
  constexpr int64_t kWindow = 64;
  for (; begin + kWindow <= end; begin += kWindow) {
    const int32_t* window = rows + begin;
    for (const int64_t stop = Min(int64_t{window[kWindow - 1]} + 1, row_end); row < stop; ++row) {
      int64_t below = 0;
#pragma GCC unroll 8
      for (int64_t step = kWindow / 2; step > 0; step /= 2) {
        below += -int64_t{window[below + step - 1] < row} & step;
      }
      offsets[row] = static_cast<int32_t>(begin + below);
    }
  }
  for (; row < row_end; ++row) {
    while (begin < end && rows[begin] < row) ++begin;
    offsets[row] = static_cast<int32_t>(begin);
  }
}

// The same where rows are short: each entry claims to be its row's first, and the first wins.
void MarkRowStarts(const int32_t* rows, int64_t begin, int64_t end, int64_t row, int64_t row_end,
                   int32_t* offsets) {
  int32_t* starts = offsets + row;
  const uint64_t count = row_end - row;
  std::fill_n(starts, count, static_cast<int32_t>(end));
#pragma GCC unroll 8
  for (int64_t entry = end - 1; entry >= begin; --entry) {
    if (const uint64_t at = rows[entry] - row; at < count) starts[at] = static_cast<int32_t>(entry);
  }
  int32_t next = static_cast<int32_t>(end);
  for (int64_t at = count - 1; at >= 0; --at) starts[at] = next = std::min(next, starts[at]);
}

// Sorted row numbers -> offsets.
void RowOffsetsKernel(const Call& call) {
  const int32_t* rows = call.in(0).as<int32_t>();
  int32_t* offsets = call.out(0).as<int32_t>();
  const int64_t n_offsets = call.out(0).size();
  const Chunks chunks = Chunks::OfAtLeast(4 * kGrain, call.in(0).size());
  std::vector<int64_t> first_row(chunks.count + 1, n_offsets);
  first_row[0] = 0;
  for (int64_t chunk = 1; chunk < chunks.count; ++chunk) {
    const int64_t after_previous = int64_t{rows[chunks.begin(chunk) - 1]} + 1;
    first_row[chunk] = std::clamp(after_previous, first_row[chunk - 1], n_offsets);
  }
  call.pool.For(chunks.count, [&](int64_t chunk) {
    const int64_t begin = chunks.begin(chunk), end = chunks.end(chunk);
    const int64_t row = first_row[chunk], row_end = first_row[chunk + 1];
    const bool short_rows = end - begin < 32 * (row_end - row);
    (short_rows ? MarkRowStarts : FindRowStarts)(rows, begin, end, row, row_end, offsets);
  });
}

// Offsets -> the row number of each entry.
void EntryRowsKernel(const Call& call) {
  const Rows rows = ReadRows(call.in(0), call.out(0), 0);
  int32_t* out = call.out(0).as<int32_t>();
  call.pool.ForRange(rows.capacity, 2 * kGrain, [&](int64_t begin, int64_t end) {
    ForEachEntry(rows, begin, end, [&](int64_t entry, int32_t row) { out[entry] = row; });
  });
}

JSPARSE_KERNEL(row_offsets, RowOffsetsKernel);
JSPARSE_KERNEL(entry_rows, EntryRowsKernel);

}  // namespace
}  // namespace jsparse
