// Index work for picking entries: by flags, by coordinates, by runs and by columns.
#include <algorithm>
#include <numeric>
#include <vector>

#include "loops.h"
#include "radix_sort.h"
#include "row_tasks.h"
#include "runs.h"
#include "scratch.h"

namespace jsparse {
namespace {

constexpr int64_t kGrain = 1 << 14;

std::vector<int32_t*> Vectors(const std::vector<Buffer>& buffers, size_t first, size_t count,
                              int64_t size) {
  std::vector<int32_t*> vectors;
  for (size_t i = first; i < first + count; ++i) {
    Require(buffers.at(i).size() == size, "lengths differ");
    vectors.push_back(buffers[i].as<int32_t>());
  }
  return vectors;
}

// Indices -> each counted from the start, or -1 if it is out of range. Attribute: the extent.
void WrapIndicesKernel(const Call& call) {
  const int64_t size = call.in(0).size();
  const int32_t extent = Saturated(Max(call.attributes.at(0), 0)), *indices = call.in(0).as<int32_t>();
  int32_t* picks = Vectors(call.results, 0, 1, size)[0];
  for (int64_t i = 0; i < size; ++i) {
    const int32_t pick = indices[i] + (indices[i] < 0 ? extent : 0);
    picks[i] = uint32_t(pick) < uint32_t(extent) ? pick : -1;
  }
}

// Indices -> how many are negative.
void CountNegativeKernel(const Call& call) {
  const int32_t* indices = call.in(0).as<int32_t>();
  *Vectors(call.results, 0, 1, 1)[0] =
      Saturated(std::count_if(indices, indices + call.in(0).size(), [](int32_t i) { return i < 0; }));
}

// Flags, offsets, one buffer per axis -> the count of set flags, the source of each that fits, how
// many lie before each offset, and their coordinates. Attributes: the extents.
void KeepEntriesKernel(const Call& call) {
  Require(call.in(0).item_bytes == 1 && call.out(0).size() == 1, "flags are not bytes");
  const auto* keep = static_cast<const uint8_t*>(call.in(0).data);
  const int64_t size = call.in(0).size(), room = call.out(1).size(), n_offsets = call.in(1).size();
  const auto from = Vectors(call.operands, 2, call.attributes.size(), size);
  const auto to = Vectors(call.results, 3, call.attributes.size(), room);
  const int32_t* offsets = call.in(1).as<int32_t>();
  int32_t* source = call.out(1).as<int32_t>();
  int32_t* new_offsets = Vectors(call.results, 2, 1, n_offsets)[0];

  const Chunks chunks = Chunks::OfAtLeast(2 * kGrain, size);
  std::vector<int64_t> before(chunks.count + 1), first_row(chunks.count + 1);
  for (int64_t chunk = 0; chunk < chunks.count; ++chunk) {
    int32_t kept = 0;
    for (int64_t i = chunks.begin(chunk), end = chunks.end(chunk); i < end; ++i) kept += keep[i] != 0;
    before[chunk + 1] = before[chunk] + kept;
    first_row[chunk + 1] = PartitionPoint(first_row[chunk], n_offsets, [&](int64_t row) {
      return offsets[row] < chunks.end(chunk);
    });
  }
  call.pool.For(chunks.count, [&](int64_t chunk) {
    int64_t done = before[chunk], row = first_row[chunk];
    const int64_t end = chunks.end(chunk), row_end = first_row[chunk + 1];
    for (int64_t first = chunks.begin(chunk); first < end; first += kBlock) {
      const int64_t length = Min(kBlock, end - first);
      int32_t kept[kBlock], kept_before[kBlock], count = 0;
#pragma GCC unroll 4
      for (int64_t i = 0; i < length; ++i) {
        kept[kept_before[i] = count] = static_cast<int32_t>(first + i);
        count += keep[first + i] != 0;
      }
      for (; row < row_end && offsets[row] < first + length; ++row) {
        new_offsets[row] = Saturated(Min(done + kept_before[Max(offsets[row] - first, 0)], room));
      }
      const int64_t fitting = Min(count, room - done);
      for (int64_t i = 0; i < fitting; ++i) source[done + i] = kept[i];
      for (size_t axis = 0; axis < from.size(); ++axis) {
        const int32_t* along = from[axis];
        int32_t* out = to[axis];
        for (int64_t i = 0; i < fitting; ++i) out[done + i] = along[kept[i]];
      }
      done += count;
    }
    std::fill(new_offsets + row, new_offsets + row_end, Saturated(Min(done, room)));
  });
  const int64_t count = Min(before.back(), room);
  std::fill(new_offsets + first_row.back(), new_offsets + n_offsets, Saturated(count));
  FillFrom(call.pool, call.out(1), count, -1);
  for (size_t axis = 0; axis < to.size(); ++axis) {
    FillFrom(call.pool, call.out(3 + axis), count, call.attributes[axis]);
  }
  *call.out(0).as<int32_t>() = Saturated(before.back());
}

// Sorted coordinates, queries, and perhaps the bounds of each search -> where each query's run of
// equal coordinates starts and stops. Attribute: the number of axes.
void FindRunsKernel(const Call& call) {
  const size_t rank = call.attributes.at(0);
  const int64_t size = call.in(0).size(), n_queries = call.out(0).size();
  const auto axes = Vectors(call.operands, 0, rank, size);
  const auto queries = Vectors(call.operands, rank, rank, n_queries);
  const auto bounds = Vectors(call.operands, 2 * rank, call.operands.size() - 2 * rank, n_queries);
  const auto runs = Vectors(call.results, 0, 2, n_queries);
  const bool is_bounded = bounds.size() == 2;
  call.pool.ForRange(n_queries, kGrain / 16, [&](int64_t begin, int64_t end) {
    for (int64_t q = begin; q < end; ++q) {
      int64_t start = is_bounded ? std::clamp<int64_t>(bounds[0][q], 0, size) : 0;
      int64_t stop = is_bounded ? std::clamp<int64_t>(bounds[1][q], start, size) : size;
      for (size_t axis = 0; axis < rank && start < stop; ++axis) {
        const int32_t *along = axes[axis], wanted = queries[axis][q];
        for (int64_t length = stop - start; length > 1; length -= length / 2) {
          start += along[start + length / 2 - 1] < wanted ? length / 2 : 0;
        }
        start += along[start] < wanted;
        // Runs are short, so their end is sought in steps that double.
        int64_t reach = 1;
        while (start + reach <= stop && along[start + reach - 1] == wanted) reach *= 2;
        stop = PartitionPoint(start + reach / 2, Min(start + reach - 1, stop),
                              [=](int64_t at) { return along[at] == wanted; });
      }
      runs[0][q] = static_cast<int32_t>(start), runs[1][q] = static_cast<int32_t>(stop);
    }
  });
}

// The runs, and from the third operand on one buffer per axis -> the count of the runs' entries,
// the source of each that fits, where each run starts, and their coordinates. Attributes: the extents.
void TakeRuns(const Call& call, const int32_t* starts, const int32_t* stops, int64_t n_runs) {
  const int64_t size = call.in(2).size(), room = call.out(1).size();
  const auto from = Vectors(call.operands, 2, call.attributes.size(), size);
  const auto to = Vectors(call.results, 3, call.attributes.size(), room);
  int32_t *source = call.out(1).as<int32_t>(), *offsets = Vectors(call.results, 2, 1, n_runs + 1)[0];
  Require(call.out(0).size() == 1 && !from.empty(), "results do not fit the runs");
  for (int64_t run = 0; run < n_runs; ++run) {
    const bool is_sound = starts[run] >= 0 && starts[run] <= stops[run] && stops[run] <= size;
    offsets[run + 1] = is_sound ? stops[run] - starts[run] : 0;
  }
  *call.out(0).as<int32_t>() = Saturated(Accumulate(offsets, n_runs, room));

  const Rows out{offsets, nullptr, n_runs, 0, room};
  call.pool.ForRange(out.Count(), kGrain, [&](int64_t begin, int64_t end) {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      const int32_t* along = from[axis];
      int32_t* copy = to[axis];
      out.ForEachShare(out.RowOf(begin), begin, end, [=](int64_t run, int64_t at, int64_t stop) {
        const int64_t first = starts[run] + at - offsets[run];
        Overshooting(stop - at, Min(end - at, size - first), [=](int64_t i) {
          copy[at + i] = along[first + i];
          source[at + i] = static_cast<int32_t>(first + i);
        });
      });
    }
  });
  FillFrom(call.pool, call.out(1), out.Count(), -1);
  for (size_t axis = 0; axis < to.size(); ++axis) {
    FillFrom(call.pool, call.out(3 + axis), out.Count(), call.attributes[axis]);
  }
}

// The first operands are the starts and the stops of the runs.
void TakeRunsKernel(const Call& call) {
  const auto runs = Vectors(call.operands, 0, 2, call.in(0).size());
  TakeRuns(call, runs[0], runs[1], call.in(0).size());
}

// The first operands are offsets and the picked rows. A row that is out of range is empty.
void TakeRowsKernel(const Call& call) {
  const int32_t *offsets = call.in(0).as<int32_t>(), *picks = call.in(1).as<int32_t>();
  const int64_t n_rows = call.in(0).size() - 1, n_picks = call.in(1).size();
  std::vector<int32_t> starts(n_picks), stops(n_picks);
  for (int64_t i = 0; i < n_picks; ++i) {
    if (picks[i] < 0 || picks[i] >= n_rows) continue;
    starts[i] = offsets[picks[i]], stops[i] = offsets[picks[i] + 1];
  }
  TakeRuns(call, starts.data(), stops.data(), n_picks);
}

// For each column, the places at which it was picked, as a linked list that rises.
struct Places {
  std::vector<int32_t> first, count, next;
  bool repeats = false, rises = true, is_permutation;

  Places(const int32_t* picks, int64_t n_picks, int64_t n_cols)
      : first(n_cols + 1, -1), count(n_cols + 1), next(n_picks, -1) {
    int64_t picked = 0;
    for (int64_t place = n_picks - 1; place >= 0; --place) {
      const int32_t col = picks[place];
      if (!InRange(col, n_cols)) continue;
      next[place] = std::exchange(first[col], static_cast<int32_t>(place));
      repeats |= count[col]++ > 0;
      ++picked;
    }
    rises = std::is_sorted(picks, picks + n_picks);
    is_permutation = picked == n_cols && !repeats;
  }
};

// Sorts one row's distinct columns, and their sources with them.
class RowSorter {
 public:
  explicit RowSorter(int64_t n_cols)
      : bits_(BitsBelow<uint64_t>(n_cols)), n_words_(n_cols / 64 + 1) {}

  void operator()(const int32_t* cols, const int32_t* source, int64_t size, int32_t* sorted_cols,
                  int32_t* sorted_source) {
    // Each cost is roughly in cycles.
    const int64_t by_rank = size * size / 12, by_bitmap = 4 * size + 2 * n_words_;
    if (by_bitmap < Min(by_rank, 24 * size)) {
      bitmap_.resize(n_words_), before_.resize(n_words_);
      return loops_.sort_by_bitmap(cols, source, size, {bitmap_.data(), before_.data(), n_words_},
                                   sorted_cols, sorted_source);
    }
    if (size <= kMostRanked) {
      return loops_.sort_by_rank(cols, source, size, sorted_cols, sorted_source);
    }
    words_.resize(2 * size);
    for (int64_t i = 0; i < size; ++i) words_[i] = uint64_t(uint32_t(cols[i])) << 32 | source[i];
    SortInCache(words_.data(), words_.data() + size, size, 32, 32 + bits_);
    for (int64_t i = 0; i < size; ++i) {
      sorted_cols[i] = static_cast<int32_t>(words_[i] >> 32);
      sorted_source[i] = static_cast<int32_t>(words_[i]);
    }
  }

 private:
  int bits_;
  int64_t n_words_;
  const Loops& loops_ = ActiveLoops();
  std::vector<uint64_t> words_, bitmap_;
  std::vector<int32_t> before_;
};

// Offsets, cols, picked columns -> the count of the result's entries, the source of each that fits,
// its offsets and its cols. Attribute: the number of columns.
void TakeColumnsKernel(const Call& call) {
  const Rows rows = ReadRows(call.in(0), call.in(1), call.attributes.at(0));
  const int64_t n_picks = call.in(2).size(), room = call.out(1).size();
  int32_t *source = call.out(1).as<int32_t>(), *cols = Vectors(call.results, 3, 1, room)[0];
  int32_t* offsets = Vectors(call.results, 2, 1, rows.n_rows + 1)[0];
  Require(call.out(0).size() == 1 && rows.n_cols >= 0, "results do not fit the matrix");
  const Places places(call.in(2).as<int32_t>(), n_picks, rows.n_cols);
  const auto column = [=](int64_t entry) { return Min(uint32_t(rows.cols[entry]), rows.n_cols); };

  const RowRuns runs(rows, kGrain / 2);
  call.pool.For(runs.count(), [&](int64_t run) {
    for (int64_t row = runs.begin(run); row < runs.end(run); ++row) {
      const int64_t begin = rows.Start(row), end = rows.Start(row + 1);
      int64_t length = 0;
      if (places.is_permutation) {
        length = Max(end - begin, 0);
      } else {
        for (int64_t entry = begin; entry < end; ++entry) length += places.count[column(entry)];
      }
      offsets[row + 1] = Saturated(length);
    }
  });
  *call.out(0).as<int32_t>() = Saturated(Accumulate(offsets, rows.n_rows, room));

  call.pool.For(runs.count(), [&](int64_t run) {
    RowSorter sort(n_picks);
    std::vector<int32_t> unsorted;
    const int32_t *first = places.first.data(), *next = places.next.data();
    for (int64_t row = runs.begin(run); row < runs.end(run); ++row) {
      const int64_t at = offsets[row], length = offsets[row + 1] - at, begin = rows.Start(row);
      if (length == 0) continue;
      const int64_t stride = length + kRankSlack;
      if (int64_t(unsorted.size()) < 2 * stride) unsorted.resize(4 * stride);
      int32_t* new_cols = places.rises ? cols + at : unsorted.data();
      int32_t* sources = places.rises ? source + at : unsorted.data() + stride;
      if (places.is_permutation) {
        for (int64_t i = 0; i < length; ++i) {
          new_cols[i] = static_cast<int32_t>(Max(first[column(begin + i)], 0));  // If corrupt.
          sources[i] = static_cast<int32_t>(begin + i);
        }
      } else if (!places.repeats) {
        for (int64_t i = 0, entry = begin; i < length; ++entry) {
          sources[i] = static_cast<int32_t>(entry);
          i += (new_cols[i] = first[column(entry)]) >= 0;
        }
      } else {
        for (int64_t i = 0, entry = begin; i < length; ++entry) {
          for (int32_t place = first[column(entry)]; place >= 0 && i < length; place = next[place]) {
            new_cols[i] = place, sources[i++] = static_cast<int32_t>(entry);
          }
        }
      }
      if (!places.rises) sort(new_cols, sources, length, cols + at, source + at);
    }
  });
  FillFrom(call.pool, call.out(1), offsets[rows.n_rows], -1);
  FillFrom(call.pool, call.out(3), offsets[rows.n_rows], n_picks);
}

JSPARSE_KERNEL(wrap_indices, WrapIndicesKernel);
JSPARSE_KERNEL(count_negative, CountNegativeKernel);
JSPARSE_KERNEL(keep_entries, KeepEntriesKernel);
JSPARSE_KERNEL(find_runs, FindRunsKernel);
JSPARSE_KERNEL(take_runs, TakeRunsKernel);
JSPARSE_KERNEL(take_rows, TakeRowsKernel);
JSPARSE_KERNEL(take_columns, TakeColumnsKernel);

}  // namespace
}  // namespace jsparse
