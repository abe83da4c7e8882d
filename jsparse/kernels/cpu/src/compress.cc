// Index work on compressed rows: to and from row numbers, and transposition.
#include <algorithm>
#include <atomic>
#include <vector>

#include "row_tasks.h"
#include "scratch.h"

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

// Transposition is a counting sort of the entries by column.
struct Transpose {
  Rows rows;
  int32_t *offsets, *cols, *source;
};

// Places the entries in [begin, end) whose columns lie in [low, high), and returns their number.
// Each row is read from the front, or with Step = -1 from the back, as far as the first other
// column. `next` has each column's first place, or with Step = -1, the one after its last.
template <int Step>
__attribute__((noinline)) int64_t PlaceRowEnds(const Transpose job, int64_t begin, int64_t end,
                                               uint32_t low, uint32_t high, int32_t* next) {
  int64_t placed = 0, entry = Step > 0 ? begin : end - 1;
  const int64_t last = Step > 0 ? end : begin - 1;
  for (int64_t row = job.rows.RowOf(entry); entry != last && InRange(row, job.rows.n_rows);
       row += Step) {
    const int64_t stop = Step > 0 ? std::clamp(job.rows.Start(row + 1), entry, last)
                                  : std::clamp(job.rows.Start(row) - 1, last, entry);
    const int64_t first = entry;
    for (; entry != stop; entry += Step) {
      const uint32_t col = job.rows.cols[entry];
      if (col - low >= high - low) break;
      const int32_t to = Step > 0 ? next[col]++ : --next[col];
      job.cols[to] = static_cast<int32_t>(row);
      job.source[to] = static_cast<int32_t>(entry);
    }
    placed += (entry - first) * Step;
    entry = stop;
  }
  return placed;
}

void CountColumns(const Rows rows, int64_t begin, int64_t end, int32_t* counts) {
  std::fill_n(counts, rows.n_cols, 0);
#pragma GCC unroll 4
  for (int64_t entry = begin; entry < end; ++entry) {
    if (InRange(rows.cols[entry], rows.n_cols)) ++counts[rows.cols[entry]];
  }
}

// Threads that write to the same cache lines are slower than one thread alone. So each pair of
// chunks is placed by two tasks that share no column: one takes the low columns, and one the rest.
// Returns false if that missed entries, which it does only where a row is not sorted.
bool TransposeSortedRows(const Transpose job, const Pool& pool) {
  const int64_t n_cols = job.rows.n_cols, size = job.rows.Count();
  // Each chunk has its own counters, so there are few where columns abound.
  const Chunks pairs = Chunks::OfAtLeast(Max(kGrain, n_cols), size, CeilDiv(pool.threads(), 2));
  const Chunks chunks{size, 2 * pairs.count};
  const Scratch<int32_t> counters(chunks.count * n_cols);
  const auto counters_of = [&](int64_t chunk) { return counters.get() + chunk * n_cols; };
  pool.For(chunks.count, [&](int64_t chunk) {
    CountColumns(job.rows, chunks.begin(chunk), chunks.end(chunk), counters_of(chunk));
  });
  // A pair's first counters become where its entries start, and its second ones where they end.
  int32_t total = 0;
  for (int64_t col = 0; col < n_cols; ++col) {
    job.offsets[col] = total;
    for (int64_t chunk = 0; chunk < chunks.count; chunk += 2) {
      total += std::exchange(counters_of(chunk)[col], total);
      counters_of(chunk + 1)[col] = total += counters_of(chunk + 1)[col];
    }
  }
  job.offsets[n_cols] = total;
  const int64_t middle = std::lower_bound(job.offsets, job.offsets + n_cols, total / 2) - job.offsets;
  std::atomic<int64_t> placed{0};
  pool.For(chunks.count, [&](int64_t task) {
    const int64_t low = task % 2 ? middle : 0, high = task % 2 ? n_cols : middle;
    if (pairs.count == 1) {  // Lines come into the cache faster in order than one by one.
      std::fill(job.cols + job.offsets[low], job.cols + job.offsets[high], 0);
      std::fill(job.source + job.offsets[low], job.source + job.offsets[high], 0);
    }
    const auto place = task % 2 ? PlaceRowEnds<-1> : PlaceRowEnds<1>;
    placed += place(job, pairs.begin(task / 2), pairs.end(task / 2), low, high, counters_of(task));
  });
  return placed == total;
}

void TransposeAnyRows(const Transpose job) {
  const Rows& rows = job.rows;
  int32_t* next = job.offsets + 1;
  CountColumns(rows, 0, rows.Count(), next);
  int32_t total = job.offsets[0] = 0;
  for (int64_t col = 0; col < rows.n_cols; ++col) total += std::exchange(next[col], total);
  ForEachEntry(rows, 0, rows.Count(), [=](int64_t entry, int32_t row) {
    if (!InRange(rows.cols[entry], rows.n_cols)) return;
    const int32_t to = next[rows.cols[entry]]++;
    job.cols[to] = row;
    job.source[to] = static_cast<int32_t>(entry);
  });
}

// Offsets, cols -> the transpose's offsets and cols, and the entry that each comes from.
void TransposeRowsKernel(const Call& call) {
  const Rows rows = ReadRows(call.in(0), call.in(1), call.out(0).size() - 1);
  Require(rows.n_cols >= 0 && call.out(1).size() == rows.capacity &&
              call.out(2).size() == rows.capacity,
          "results do not fit the matrix");
  const Transpose job{rows, call.out(0).as<int32_t>(), call.out(1).as<int32_t>(),
                      call.out(2).as<int32_t>()};
  const bool is_shared = call.pool.threads() > 1 && rows.Count() >= Max(kGrain / 2, rows.n_cols);
  if (!is_shared || !TransposeSortedRows(job, call.pool)) TransposeAnyRows(job);
  const int64_t total = job.offsets[rows.n_cols];
  std::fill(job.cols + total, job.cols + rows.capacity, static_cast<int32_t>(rows.n_rows));
  std::fill(job.source + total, job.source + rows.capacity, -1);
}

JSPARSE_KERNEL(row_offsets, RowOffsetsKernel);
JSPARSE_KERNEL(entry_rows, EntryRowsKernel);
JSPARSE_KERNEL(transpose_rows, TransposeRowsKernel);

}  // namespace
}  // namespace jsparse
