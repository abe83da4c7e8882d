// Products of compressed rows with dense matrices: how their work is shared out.
#include <algorithm>
#include <vector>

#include "column_blocks.h"
#include "long_sums.h"
#include "loops.h"
#include "row_tasks.h"
#include "schedule.h"

namespace jsparse {
namespace {

const ProductLoops& LoopsFor(const Buffer& dense, const Buffer& out) {
  const int type = static_cast<int>(dense.dtype);
  Require(type < kFloatTypes, "the dense operand is not floating point");
  Require(out.dtype == (dense.dtype == Dtype::kF64 ? Dtype::kF64 : Dtype::kF32),
          "the result is not of the accumulator's dtype");
  return ActiveLoops().products[type];
}

// Attributes: the least work in a task, how far ahead to prefetch, and the columns in a block.
int64_t Grain(const Call& call, int64_t width) { return EntryGrain(width, call.attributes.at(0)); }
int64_t Prefetch(const Call& call) { return Max(call.attributes.at(1), 0); }
int64_t Prefetch(const Call& call, const Rows& rows) {
  return rows.IsLocal(0, rows.n_rows) ? 0 : Prefetch(call);
}
ColumnBlocks Blocks(const Call& call, int64_t width) { return {width, call.attributes.at(2)}; }

// Operands: offsets, cols, values, dense. `with_cols` has a row for each column of the matrix.
Spmm ReadSpmm(const Call& call, const Buffer& with_rows, const Buffer& with_cols) {
  const Rows rows = ReadRows(call.in(0), call.in(1), with_cols.dim(0));
  const Buffer& values = call.in(2);
  Require(values.size() == rows.capacity && values.dtype == call.out(0).dtype,
          "values do not fit the columns");
  Require(with_rows.dim(0) == rows.n_rows && with_rows.size(1) == with_cols.size(1),
          "dense shapes do not fit the matrix");
  return {rows, values.data, call.in(3).data, call.out(0).data, with_rows.size(1),
          Prefetch(call, rows)};
}

// A stretch of a row that is too long for one task.
struct Piece {
  int64_t row;
  int32_t offsets[2];
};

template <class Sum>
void RunSpmm(const Spmm& job, const ProductLoops& loops, const Call& call) {
  const RowRuns runs(job.rows, Grain(call, job.width));
  std::vector<int64_t> whole_runs;
  std::vector<Piece> pieces;
  int64_t covered = 0;  // Falling offsets must not multiply the pieces.
  for (int64_t run = 0; run < runs.count(); ++run) {
    const int64_t row = runs.begin(run);
    const int64_t begin = Max(covered, job.rows.Start(row)), end = job.rows.Start(row + 1);
    if (runs.end(run) > row + 1 || end - begin <= runs.grain()) {
      whole_runs.push_back(run);
      continue;
    }
    for (int64_t at = begin; at < end; at += runs.grain()) {
      pieces.push_back({row, {int32_t(at), int32_t(Min(at + runs.grain(), end))}});
    }
    covered = end;
  }

  const int64_t n_pieces = pieces.size();
  std::vector<Sum> partial(n_pieces * job.width);
  call.pool.For(n_pieces + whole_runs.size(), [&](int64_t task) {
    if (task >= n_pieces) {
      const int64_t run = whole_runs[task - n_pieces];
      return loops.spmm(job, runs.begin(run), runs.end(run));
    }
    Spmm piece = job;
    piece.rows.offsets = pieces[task].offsets;
    piece.rows.n_rows = 1;
    piece.out = &partial[task * job.width];
    loops.spmm(piece, 0, 1);
  });
  for (int64_t p = 0; p < n_pieces;) {
    const int64_t row = pieces[p].row;
    std::vector<double> totals(job.width);
    for (; p < n_pieces && pieces[p].row == row; ++p) {
      for (int64_t i = 0; i < job.width; ++i) totals[i] += partial[p * job.width + i];
    }
    std::copy(totals.begin(), totals.end(), static_cast<Sum*>(job.out) + row * job.out_stride);
  }
}

void SpmmKernel(const Call& call) {
  Spmm job = ReadSpmm(call, call.out(0), call.in(3));
  const ProductLoops& loops = LoopsFor(call.in(3), call.out(0));
  if (call.out(0).size() == 0) return;
  const ColumnBlocks blocks = Blocks(call, job.width);
  job.dense_stride = blocks.stride();
  ForEachPackedBlock(call.in(3), blocks, call.pool, [&](int64_t first, int64_t columns, void* block) {
    job.dense = block, job.out = FromColumn(call.out(0), first), job.width = columns;
    WithFloatType(call.out(0), [&](auto sum) { RunSpmm<decltype(sum)>(job, loops, call); });
  });
}

Schedule ReadSchedule(const Buffer& buffer) {
  const auto* header = reinterpret_cast<const ScheduleHeader*>(buffer.as<int32_t>());
  Require(buffer.size() * sizeof(int32_t) >= sizeof *header && header->version == kScheduleVersion &&
              Schedule::Words(*header) == buffer.size(),
          "the first operand is not a schedule");
  return Schedule(header);
}

// A stripe's values are read in no order, so the tasks before it each fetch a share of them.
void FetchNextStripe(const Buffer& values, const Schedule& schedule, int64_t task, int64_t stripes) {
  const auto later = [&](int64_t one) {
    const int64_t entry = schedule.tasks[one].entry + values.size() / stripes;
    return static_cast<const char*>(values.data) + Min(entry, values.size()) * values.item_bytes;
  };
  for (const char *at = later(task), *end = later(task + 1); at < end; at += 64) {
    __builtin_prefetch(at, 0, 2);
  }
}

// Operands: the schedule, values, dense. A schedule may have several times the rows of the result,
// which is then the sum of those stripes.
template <class T>
void ScheduledSpmm(const Call& call) {
  const Schedule schedule = ReadSchedule(call.in(0));
  const ScheduleHeader& header = *schedule.header;
  const Buffer &values = call.in(1), &dense = call.in(2), &out = call.out(0);
  const int64_t width = out.size(1), size = out.size();
  if (size == 0) return;
  const int64_t stripes = header.n_rows / out.dim(0);
  Require(values.size() == header.capacity && dense.dim(0) == header.n_cols && stripes > 0 &&
              stripes * out.dim(0) == header.n_rows && dense.size(1) == width,
          "shapes do not fit the schedule");
  const Scratch<T> apart(stripes > 1 ? stripes * size : 0);
  T *total = out.as<T>(), *sums = stripes > 1 ? apart.get() : total;
  const ScheduledLoop multiply = ActiveScheduledLoop(DtypeOf<T>());
  const ColumnBlocks blocks = Blocks(call, width);
  const Pool pool = header.n_entries < Grain(call, width) ? Pool() : call.pool;
  Spmm job{{}, values.as<T>(), dense.as<T>(), sums, width, Prefetch(call), blocks.stride()};
  ForEachPackedBlock(dense, blocks, pool, [&](int64_t first, int64_t columns, void* block) {
    job.dense = block, job.out = sums + first, job.width = columns;
    pool.For(header.n_tasks, [&](int64_t task) {
      if (stripes > 1) FetchNextStripe(values, schedule, task, stripes);
      multiply(job, schedule, task);
    });
  });
  if (stripes == 1) return;
  pool.ForRange(size, (1 << 15) / stripes, [&](int64_t begin, int64_t end) {
    std::copy(sums + begin, sums + end, total + begin);
    for (const T* more = sums + size; more < sums + stripes * size; more += size) {
      for (int64_t i = begin; i < end; ++i) total[i] += more[i];
    }
  });
}

// Into how many parts to cut the entries. Each part costs two passes over a copy of the output.
int64_t ScatteredParts(const Rows& rows, int64_t blocks, int64_t grain) {
  constexpr int64_t kMostTasks = 8;
  const int64_t count = rows.Count();
  int64_t parts = blocks == 1 && count >= Max(2 * grain, rows.n_cols) ? 2 : 1;
  while (2 * parts * blocks <= kMostTasks && count / (2 * parts) >= Max(grain, 32 * rows.n_cols)) {
    parts *= 2;
  }
  return parts;
}

// One row in each stratum of kStratum rows is sampled. Its place goes by a square times an
// irrational, so that no period in a pattern hides a column.
constexpr int kStratumBits = 5, kStratum = 1 << kStratumBits;

int64_t SampledRow(uint64_t first_row) {
  constexpr uint64_t kGoldenRatio = 0x9e37'79b9'7f4a'7c15;
  return first_row + (first_row * first_row * kGoldenRatio >> (64 - kStratumBits));
}

// A column whose sums are set aside before `row` is scattered.
struct ChainEnd {
  int32_t row, col;
};

// Counting each column's terms would cost as much as adding them, so only sampled rows are counted.
// A column takes at most one term from a row, so a chain can wait for the next kChain-th row to end.
std::vector<ChainEnd> FindChainEnds(const Rows rows, int64_t begin, int64_t end) {
  // That is 192 terms on average. One chain in 200,000 goes on past 750.
  constexpr int kHitsInChain = 6;
  struct Sample {
    int32_t chain_end, begin, end;
  };
  // The rows are listed first, so that their cache misses overlap.
  std::vector<Sample> samples;
  for (int64_t row = rows.RowOf(begin) + kChain; row < rows.n_rows && rows.Start(row) < end;
       row += kChain) {
    for (int64_t first = row - kChain; first < row; first += kStratum) {
      const int64_t sampled = SampledRow(first), start = Max(begin, rows.Start(sampled));
      begin = Max(start, rows.Start(sampled + 1));  // Falling offsets must not multiply the work.
      __builtin_prefetch(rows.cols + start), __builtin_prefetch(rows.cols + begin);
      samples.push_back({int32_t(row), int32_t(start), int32_t(begin)});
    }
  }
  std::vector<ChainEnd> ends;
  std::vector<uint8_t> hits(rows.n_cols);
  uint8_t* const hits_of = hits.data();
  for (const Sample sample : samples) {
    for (int64_t at = sample.begin; at < sample.end; ++at) {
      const int32_t col = rows.cols[at];
      if (!InRange(col, rows.n_cols) || __builtin_expect(++hits_of[col] < kHitsInChain, 1)) continue;
      hits_of[col] = 0;
      ends.push_back({sample.chain_end, col});
    }
  }
  return ends;
}

// Scatters the entries [begin, end), and pauses wherever chains end.
template <class Sum>
void ScatterInChains(const Spmm& job, const ProductLoops& loops, int64_t begin, int64_t end,
                     const std::vector<ChainEnd>& chain_ends) {
  int64_t row = job.rows.RowOf(begin);
  if (chain_ends.empty()) return loops.spmm_transposed(job, row, begin, end);
  LongSums<Sum> long_sums(static_cast<Sum*>(job.out), job.rows.n_cols, job.out_stride);
  long_sums.Reserve(Min(chain_ends.size(), job.rows.n_cols));
  for (const ChainEnd& chain_end : chain_ends) {
    if (chain_end.row != row) {
      const int64_t stop = Max(begin, job.rows.Start(chain_end.row));
      loops.spmm_transposed(job, row, begin, stop);
      row = chain_end.row, begin = stop;
    }
    long_sums.SetAside(chain_end.col);
  }
  loops.spmm_transposed(job, row, begin, end);
  long_sums.Finish();
}

// A task scatters one part of the entries into its own copy of one block of the output.
template <class Sum>
void RunSpmmTransposed(const Spmm& job, const ProductLoops& loops, const Call& call) {
  const ColumnBlocks blocks = Blocks(call, job.width);
  const int64_t n_cols = job.rows.n_cols, stride = blocks.stride(), size = n_cols * stride;
  const Chunks parts{job.rows.Count(), ScatteredParts(job.rows, blocks.count(), Grain(call, stride))};
  const bool in_place = blocks.count() == 1;  // Then the first task's copy is the output itself.
  Sum* out = static_cast<Sum*>(job.out);
  std::vector<std::vector<ChainEnd>> chain_ends(parts.count);
  call.pool.For(parts.count, [&](int64_t part) {
    chain_ends[part] = FindChainEnds(job.rows, parts.begin(part), parts.end(part));
  });
  const auto scatter = [&](int64_t block, int64_t part, Sum* copy) {
    Spmm own = job;
    own.dense = FromColumn(call.in(3), blocks.begin(block));
    own.out = copy, own.out_stride = stride, own.width = blocks.columns(block);
    std::fill_n(copy, size, Sum{0});
    ScatterInChains<Sum>(own, loops, parts.begin(part), parts.end(part), chain_ends[part]);
  };
  const auto unpack = [&](int64_t block, const Sum* copy, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      std::copy_n(copy + row * stride, blocks.columns(block),
                  out + row * job.width + blocks.begin(block));
    }
  };
  if (parts.count == 1) {
    if (in_place) return scatter(0, 0, out);
    // With nothing to sum, a copy is unpacked while it is in the cache, and is then used again.
    const Chunks shares = Chunks::OfAtLeast(1, blocks.count(), call.pool.threads());
    return call.pool.For(shares.count, [&](int64_t share) {
      const Scratch<Sum> copy(size);
      for (int64_t block = shares.begin(share); block < shares.end(share); ++block) {
        scatter(block, 0, copy.get());
        unpack(block, copy.get(), 0, n_cols);
      }
    });
  }

  const int64_t tasks = blocks.count() * parts.count;
  const Scratch<Sum> copies((tasks - in_place) * size);
  const auto copy_of = [&](int64_t task) {
    return in_place && task == 0 ? out : &copies[(task - in_place) * size];
  };
  call.pool.For(tasks, [&](int64_t task) {
    scatter(task / parts.count, task % parts.count, copy_of(task));
  });
  call.pool.ForRange(n_cols, (1 << 15) / stride, [&](int64_t begin, int64_t end) {
    for (int64_t block = 0; block < blocks.count(); ++block) {
      Sum* total = copy_of(block * parts.count);
      for (int64_t part = 1; part < parts.count; ++part) {
        const Sum* more = copy_of(block * parts.count + part);
        for (int64_t i = begin * stride; i < end * stride; ++i) total[i] += more[i];
      }
      if (!in_place) unpack(block, total, begin, end);
    }
  });
}

void SpmmTransposedKernel(const Call& call) {
  const Spmm job = ReadSpmm(call, call.in(3), call.out(0));
  const ProductLoops& loops = LoopsFor(call.in(3), call.out(0));
  if (call.out(0).size() == 0) return;
  WithFloatType(call.out(0), [&](auto sum) { RunSpmmTransposed<decltype(sum)>(job, loops, call); });
}

// Operands: offsets, cols, left, right.
void SddmmKernel(const Call& call) {
  const Buffer &left = call.in(2), &right = call.in(3), &out = call.out(0);
  const Rows rows = ReadRows(call.in(0), call.in(1), right.dim(0));
  Require(left.dim(0) == rows.n_rows && left.size(1) == right.size(1) &&
              left.dtype == right.dtype && out.size() == rows.capacity,
          "dense shapes do not fit the matrix");
  const ProductLoops& loops = LoopsFor(left, out);
  const int64_t width = left.size(1), count = left.size() ? rows.Count() : 0;
  std::fill_n(static_cast<char*>(out.data) + count * out.item_bytes,
              (rows.capacity - count) * out.item_bytes, 0);
  if (count == 0) return;
  const ColumnBlocks blocks = Blocks(call, width);
  WithFloatType(out, [&](auto zero) {
    using Sum = decltype(zero);
    LongSums<Sum> long_sums(out.as<Sum>(), 1, count);
    ForEachPackedBlock(right, blocks, call.pool, [&](int64_t first, int64_t columns, void* block) {
      // A block adds a term for each of its panels, which are 32 floats wide or more.
      if (first > 0) long_sums.Count(0, CeilDiv(blocks.stride(), 32));
      Sddmm job{rows, FromColumn(left, first), block, out.data, columns, Prefetch(call, rows)};
      job.left_stride = width, job.right_stride = blocks.stride(), job.adds = first > 0;
      call.pool.ForRange(count, Grain(call, columns),
                         [&](int64_t begin, int64_t end) { loops.sddmm(job, begin, end); });
    });
    long_sums.Finish();
  });
}

JSPARSE_KERNEL(spmm, IfValid<SpmmKernel>);
JSPARSE_KERNEL(scheduled_spmm, (OnFloats<ScheduledSpmm<float>, ScheduledSpmm<double>>));
JSPARSE_KERNEL(spmm_transposed, IfValid<SpmmTransposedKernel>);
JSPARSE_KERNEL(sddmm, IfValid<SddmmKernel>);

}  // namespace
}  // namespace jsparse
