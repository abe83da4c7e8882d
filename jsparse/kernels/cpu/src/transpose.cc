#include "transpose.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "buckets.h"
#include "radix_sort.h"
#include "row_tasks.h"
#include "scratch.h"

namespace jsparse {
namespace {

constexpr int64_t kGrain = 1 << 15, kBucketSize = 1 << 13, kMostFetched = 1 << 20;

struct Transpose {
  Rows rows;
  int32_t *offsets, *cols, *source;

  // Lines come into the cache faster in order than as entries are placed in them.
  void Fetch(int64_t begin, int64_t end) const {
    std::fill(cols + begin, cols + end, 0);
    std::fill(source + begin, source + end, 0);
  }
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
  const int32_t* median = std::lower_bound(job.offsets, job.offsets + n_cols, total / 2);
  const int64_t middle = pool.threads() > 1 ? median - job.offsets : n_cols;
  std::atomic<int64_t> placed{0};
  pool.For(chunks.count, [&](int64_t task) {
    const int64_t low = task % 2 ? middle : 0, high = task % 2 ? n_cols : middle;
    if (low == high) return;
    if (pairs.count == 1 && size < kMostFetched) job.Fetch(job.offsets[low], job.offsets[high]);
    const auto place = task % 2 ? PlaceRowEnds<-1> : PlaceRowEnds<1>;
    placed += place(job, pairs.begin(task / 2), pairs.end(task / 2), low, high, counters_of(task));
  });
  return placed == total;
}

// For any rows, in two passes that stay in cache. An entry is a word: column, row and position.
template <class Word>
void TransposeInBuckets(const Transpose job, const Pool& pool) {
  const Rows rows = job.rows;
  const int row_shift = BitsBelow<uint64_t>(rows.Count());
  const int col_shift = row_shift + BitsBelow<uint64_t>(rows.n_rows + 1);
  // Entries that are out of range go to one more column, whose start ends the offsets.
  const auto pack = [=](int64_t begin, int64_t end, Word* words) {
    const uint32_t n_cols = rows.n_cols;
    ForEachEntry(rows, begin, end, [=](int64_t entry, uint32_t row) {
      const uint32_t col = std::min<uint32_t>(rows.cols[entry], n_cols);
      words[entry - begin] = Word(col) << col_shift | Word(row) << row_shift | Word(entry);
    });
  };
  const Buckets<Word> buckets(rows.Count(), Word(rows.n_cols) << col_shift, col_shift, kBucketSize,
                              pool, pack);
  pool.For(buckets.count(), [&buckets, job, row_shift, col_shift](int64_t bucket) {
    const int64_t width = int64_t{1} << (buckets.shift() - col_shift), first = bucket * width;
    std::vector<int32_t> next(Min(width, job.rows.n_cols + 1 - first));
    const auto counter = [=, at = next.data()](Word word) { return at + ((word >> col_shift) - first); };
    buckets.ForEach(bucket, [=](Word word) { ++*counter(word); });
    const int32_t start = buckets.Start(bucket);
    int32_t total = start;
    for (int32_t& place : next) total += std::exchange(place, total);
    std::copy(next.begin(), next.end(), job.offsets + first);
    job.Fetch(start, total);
    const uint32_t row_mask = (uint64_t{1} << (col_shift - row_shift)) - 1;
    const uint32_t entry_mask = (uint64_t{1} << row_shift) - 1;
    buckets.ForEach(bucket, [=](Word word) {
      const int32_t to = (*counter(word))++;
      job.cols[to] = static_cast<int32_t>(uint32_t(word >> row_shift) & row_mask);
      job.source[to] = static_cast<int32_t>(uint32_t(word) & entry_mask);
    });
  });
}

// Whether one pass would have more lines open than a cache holds. It judges by how far apart the
// columns of neighbouring entries lie, which in a banded matrix is little however large that is.
bool IsScattered(const Rows& rows) {
  constexpr int64_t kCachedEntries = 1 << 18, kCachedColumns = 1 << 14, kSamples = 16, kWindow = 256;
  if (rows.Count() < kCachedEntries) return false;
  int64_t spans = 0;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const int32_t* window = rows.cols + rows.Count() / kSamples * sample;
    const auto [least, most] = std::minmax_element(window, window + kWindow);
    spans += int64_t{*most} - *least;
  }
  return spans > kSamples * kCachedColumns;
}

// Offsets, cols -> the transpose's offsets and cols, and the entry that each comes from.
void TransposeRowsKernel(const Call& call) {
  const Rows rows = ReadRows(call.in(0), call.in(1), call.out(0).size() - 1);
  Require(rows.n_cols >= 0 && call.out(1).size() == rows.capacity &&
              call.out(2).size() == rows.capacity,
          "results do not fit the matrix");
  int32_t *offsets = call.out(0).as<int32_t>(), *cols = call.out(1).as<int32_t>();
  int32_t* source = call.out(2).as<int32_t>();
  TransposeRows(rows, offsets, cols, source, rows.Count() < kGrain / 2 ? Pool() : call.pool);
  const int64_t total = offsets[rows.n_cols];
  std::fill(cols + total, cols + rows.capacity, static_cast<int32_t>(rows.n_rows));
  std::fill(source + total, source + rows.capacity, -1);
}

JSPARSE_KERNEL(transpose_rows, TransposeRowsKernel);

}  // namespace

void TransposeRows(const Rows& rows, int32_t* offsets, int32_t* cols, int32_t* source,
                   const Pool& pool) {
  const Transpose job{rows, offsets, cols, source};
  if (!IsScattered(rows) && TransposeSortedRows(job, pool)) return;
  const int bits = BitsBelow<uint64_t>(rows.Count()) + BitsBelow<uint64_t>(rows.n_rows + 1) +
                   BitsBelow<uint64_t>(rows.n_cols + 1);
  (bits < 64 ? TransposeInBuckets<uint64_t> : TransposeInBuckets<unsigned __int128>)(job, pool);
}

}  // namespace jsparse
