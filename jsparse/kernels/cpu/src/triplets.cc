// Sorts a matrix's triplets by row and sums their duplicates. Python calls this itself: through
// XLA it would compile again for each number of triplets.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <system_error>
#include <thread>
#include <vector>

#include "pool.h"
#include "rows.h"
#include "scratch.h"

namespace jsparse {
namespace {

// Mirrored in triplets.py. Row r's entries begin at `starts[r]` in `entries`, and once merged they
// number `offsets[r + 1] - offsets[r]`.
struct Triplets {
  const void *rows, *cols, *values;
  int64_t size, n_rows, n_cols, index_bytes, value_bytes, threads;
  void* entries;
  int32_t *starts, *offsets;
};

template <class T>
struct Entry {
  int32_t col;
  T value;
};

Pool OwnThreads(int64_t threads) {
  return Pool(threads, [](std::function<void()> task) {
    try {
      std::thread(std::move(task)).detach();
    } catch (const std::system_error&) {  // The caller then does that thread's share.
    }
  });
}

// A counting sort, which keeps the order given within a row. False if an index is out of range.
template <class Index, class T>
bool GroupByRow(const Triplets job, const Pool& pool) {
  const auto* rows = static_cast<const Index*>(job.rows);
  const auto* cols = static_cast<const Index*>(job.cols);
  const Chunks chunks = Chunks::OfAtLeast(Max(job.n_rows, 1 << 15), job.size, pool.threads());
  const Scratch<int32_t> counters(chunks.count * job.n_rows);
  std::atomic<bool> is_sound{true};
  pool.For(chunks.count, [&, job](int64_t chunk) {
    int32_t* counts = counters.get() + chunk * job.n_rows;
    std::fill_n(counts, job.n_rows, 0);
    for (int64_t i = chunks.begin(chunk), end = chunks.end(chunk); i < end; ++i) {
      if (uint64_t(rows[i]) >= uint64_t(job.n_rows)) return is_sound.store(false);
      ++counts[rows[i]];
    }
  });
  if (!is_sound) return false;
  int32_t total = 0;
  for (int64_t row = 0; row < job.n_rows; ++row) {
    job.starts[row] = total;
    for (int64_t chunk = 0; chunk < chunks.count; ++chunk) {
      total += std::exchange(counters[chunk * job.n_rows + row], total);
    }
  }
  job.starts[job.n_rows] = total;
  pool.For(chunks.count, [&, job](int64_t chunk) {
    int32_t* next = counters.get() + chunk * job.n_rows;
    auto* entries = static_cast<Entry<T>*>(job.entries);
    for (int64_t i = chunks.begin(chunk), end = chunks.end(chunk); i < end; ++i) {
      if (uint64_t(cols[i]) >= uint64_t(job.n_cols)) return is_sound.store(false);
      entries[next[rows[i]]++] = {int32_t(cols[i]), static_cast<const T*>(job.values)[i]};
    }
  });
  return is_sound;
}

// Each of these sorts and merges a row in place, and returns how many entries remain.

template <class T>
int32_t MergeBySorting(Entry<T>* row, int32_t size) {
  std::sort(row, row + size, [](const auto& a, const auto& b) { return a.col < b.col; });
  int32_t count = 0;
  for (int32_t i = 0; i < size; ++count) {
    const int32_t col = row[i].col;
    double sum = row[i++].value;
    while (i < size && row[i].col == col) sum += row[i++].value;
    row[count] = {col, static_cast<T>(sum)};
  }
  return count;
}

// An entry's place is the number of lower columns, which duplicates share. Counting them for each
// entry is more work than a sort, but is done in vectors and mispredicts no branch.
template <int Most, class T>
int32_t MergeByRanking(Entry<T>* row, int32_t size) {
  int32_t cols[Most], ranks[Most] = {}, placed[Most];
  double sums[Most];
  std::fill_n(cols, Most, 0), std::fill_n(placed, Most, -1), std::fill_n(sums, Most, -0.0);
  for (int32_t i = 0; i < size; ++i) cols[i] = row[i].col;
  for (int32_t other = 0; other < size; ++other) {
#pragma omp simd
    for (int i = 0; i < Most; ++i) ranks[i] += row[other].col < cols[i];
  }
  for (int32_t i = 0; i < size; ++i) placed[ranks[i]] = cols[i], sums[ranks[i]] += row[i].value;
  int32_t count = 0;
  for (int32_t i = 0; i < size; ++i) {
    row[count] = {placed[i], static_cast<T>(sums[i])};
    count += placed[i] >= 0;
  }
  return count;
}

template <class T>
int32_t MergeRow(Entry<T>* row, int32_t size) {
  if (size < 2) return size;
  if (size <= 16) return MergeByRanking<16>(row, size);
  if (size <= 32) return MergeByRanking<32>(row, size);
  return size <= 128 ? MergeByRanking<128>(row, size) : MergeBySorting(row, size);
}

template <class Index, class T>
bool Merge(const Triplets job) {
  const Pool pool = OwnThreads(job.threads);
  if (!GroupByRow<Index, T>(job, pool)) return false;
  std::atomic<bool> is_finite{true};
  pool.ForRange(job.n_rows, 16, [&, job](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      auto* entries = static_cast<Entry<T>*>(job.entries) + job.starts[row];
      const int32_t size = job.starts[row + 1] - job.starts[row];
      const int32_t count = job.offsets[row + 1] = MergeRow(entries, size);
      for (int32_t i = 0; count < size && i < count; ++i) {
        if (!std::isfinite(entries[i].value)) return is_finite.store(false);
      }
    }
  });
  if (!is_finite) return false;
  job.offsets[0] = 0;
  std::partial_sum(job.offsets, job.offsets + job.n_rows + 1, job.offsets);
  return true;
}

template <class T>
void Write(const Triplets job, int32_t* rows, int32_t* cols, T* values) {
  OwnThreads(job.threads).ForRange(job.n_rows, 16, [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const auto* from = static_cast<const Entry<T>*>(job.entries) + job.starts[row];
      for (int64_t to = job.offsets[row], stop = job.offsets[row + 1]; to < stop; ++to, ++from) {
        rows[to] = static_cast<int32_t>(row), cols[to] = from->col, values[to] = from->value;
      }
    }
  });
}

}  // namespace
}  // namespace jsparse

#pragma GCC visibility push(default)
extern "C" {

// False if an index is out of range, a sum is not finite, or memory runs out.
bool jsparse_merge_triplets(const jsparse::Triplets* job) try {
  using jsparse::Merge;
  if (job->index_bytes == 4) {
    return (job->value_bytes == 4 ? Merge<int32_t, float> : Merge<int32_t, double>)(*job);
  }
  return (job->value_bytes == 4 ? Merge<int64_t, float> : Merge<int64_t, double>)(*job);
} catch (const std::bad_alloc&) {
  return false;
}

void jsparse_write_triplets(const jsparse::Triplets* job, int32_t* rows, int32_t* cols,
                            void* values) {
  if (job->value_bytes == 4) return jsparse::Write(*job, rows, cols, static_cast<float*>(values));
  jsparse::Write(*job, rows, cols, static_cast<double*>(values));
}

}  // extern "C"
#pragma GCC visibility pop
