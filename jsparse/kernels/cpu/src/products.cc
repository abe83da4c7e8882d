// Products of compressed rows with dense matrices: how their work is shared out.
#include <algorithm>
#include <cstring>
#include <vector>

#include "loops.h"
#include "row_tasks.h"

namespace jsparse {
namespace {

const ProductLoops& LoopsFor(const Buffer& dense, const Buffer& out) {
  const int type = static_cast<int>(dense.dtype);
  Require(type < kFloatTypes, "the dense operand is not floating point");
  Require(out.dtype == (dense.dtype == Dtype::kF64 ? Dtype::kF64 : Dtype::kF32),
          "the result is not of the accumulator's dtype");
  return ActiveLoops().products[type];
}

// Attributes: the least work in a task, and how far ahead to prefetch.
int64_t Grain(const Call& call, int64_t width) { return EntryGrain(width, call.attributes.at(0)); }
int64_t Prefetch(const Call& call) { return Max(call.attributes.at(1), 0); }

// Operands: offsets, cols, values, dense. `with_cols` has a row for each column of the matrix.
Spmm ReadSpmm(const Call& call, const Buffer& with_rows, const Buffer& with_cols) {
  const Rows rows = ReadRows(call.in(0), call.in(1), with_cols.dim(0));
  const Buffer& values = call.in(2);
  Require(values.size() == rows.capacity && values.dtype == call.out(0).dtype,
          "values do not fit the columns");
  Require(with_rows.dim(0) == rows.n_rows && with_rows.size(1) == with_cols.size(1),
          "dense shapes do not fit the matrix");
  return {rows, values.data, call.in(3).data, call.out(0).data, with_rows.size(1), Prefetch(call)};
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
  for (int64_t p = 0; p < n_pieces; ++p) {
    Sum* to = static_cast<Sum*>(job.out) + pieces[p].row * job.width;
    if (p == 0 || pieces[p].row != pieces[p - 1].row) std::fill_n(to, job.width, Sum{0});
    for (int64_t i = 0; i < job.width; ++i) to[i] += partial[p * job.width + i];
  }
}

void SpmmKernel(const Call& call) {
  const Spmm job = ReadSpmm(call, call.out(0), call.in(3));
  const ProductLoops& loops = LoopsFor(call.in(3), call.out(0));
  if (job.width == 0) return;
  WithFloatType(call.out(0), [&](auto sum) { RunSpmm<decltype(sum)>(job, loops, call); });
}

// Bounds of `parts` column ranges with about equal work, judged from a sample of entries.
std::vector<int64_t> BalanceColumns(const Rows& rows, int64_t parts) {
  std::vector<int64_t> bounds{0};
  if (parts > 1) {
    // Clearing an output row costs about as much as adding to it, so columns are sampled too.
    const int64_t count = rows.Count(), total = count + rows.n_cols, samples = 256 * parts;
    std::vector<int64_t> sample(samples);
    for (int64_t i = 0; i < samples; ++i) {
      const int64_t at = total * i / samples;
      sample[i] = at < count ? std::clamp<int64_t>(rows.cols[at], 0, rows.n_cols) : at - count;
    }
    for (int64_t part = 1; part < parts; ++part) {
      const auto cut = sample.begin() + samples * part / parts;
      std::nth_element(sample.begin() + samples * (part - 1) / parts, cut, sample.end());
      bounds.push_back(*cut);
    }
  }
  bounds.push_back(rows.n_cols);
  return bounds;
}

void SpmmTransposedKernel(const Call& call) {
  const Spmm job = ReadSpmm(call, call.in(3), call.out(0));
  const ProductLoops& loops = LoopsFor(call.in(3), call.out(0));
  if (job.width == 0) return;
  // Every part reads all column indices, which narrow rows repay only a few times.
  const int64_t most = Min(call.pool.threads(), 2 + job.width / 4);
  const int64_t work = job.rows.Count() + job.rows.n_cols;
  const int64_t parts = Chunks::OfAtLeast(2 * Grain(call, job.width), work, most).count;
  const std::vector<int64_t> bounds = BalanceColumns(job.rows, parts);
  call.pool.For(parts, [&](int64_t part) {
    if (bounds[part] < bounds[part + 1]) loops.spmm_transposed(job, bounds[part], bounds[part + 1]);
  });
}

// Operands: offsets, cols, left, right.
void SddmmKernel(const Call& call) {
  const Buffer &left = call.in(2), &right = call.in(3), &out = call.out(0);
  const Rows rows = ReadRows(call.in(0), call.in(1), right.dim(0));
  Require(left.dim(0) == rows.n_rows && left.size(1) == right.size(1) &&
              left.dtype == right.dtype && out.size() == rows.capacity,
          "dense shapes do not fit the matrix");
  const ProductLoops& loops = LoopsFor(left, out);
  const Sddmm job{rows, left.data, right.data, out.data, left.size(1), Prefetch(call)};
  const int64_t count = job.width ? rows.Count() : 0;
  call.pool.ForRange(count, Grain(call, job.width),
                     [&](int64_t begin, int64_t end) { loops.sddmm(job, begin, end); });
  std::fill_n(static_cast<char*>(out.data) + count * out.item_bytes,
              (rows.capacity - count) * out.item_bytes, 0);
}

JSPARSE_KERNEL(spmm, UnlessMarked<SpmmKernel>);
JSPARSE_KERNEL(spmm_transposed, UnlessMarked<SpmmTransposedKernel>);
JSPARSE_KERNEL(sddmm, UnlessMarked<SddmmKernel>);

}  // namespace
}  // namespace jsparse
