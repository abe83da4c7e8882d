// Scores and products for several heads on one pattern: how their work is shared out.
#include "head_loops.h"
#include "long_sums.h"
#include "padding.h"
#include "row_tasks.h"

namespace jsparse {
namespace {

// Operands: offsets, cols, weights or the dense rows on the left, and a dense row for each column.
template <class T>
HeadJob ReadHeads(const Call& call, const Buffer& by_entry, const Buffer& by_row) {
  const Buffer& by_col = call.in(3);
  const Rows rows = ReadRows(call.in(0), call.in(1), by_col.dim(0));
  const int64_t heads = by_col.dim(1), width = by_col.dim(2);
  Require(heads * width > 0 && by_entry.size() == rows.capacity * heads &&
              by_row.size() == rows.n_rows * heads * width,
          "dense shapes do not fit the matrix");
  return {rows, call.in(2).as<T>(), by_col.as<T>(), call.out(0).as<T>(), heads, width};
}

// Sums each chain of a row's entries as if it were the only row.
template <class T, class Loop>
void SumLongRow(const HeadJob& job, int64_t row, Loop loop) {
  const int64_t stride = job.heads * job.width, end = job.rows.Start(row + 1);
  T* out = static_cast<T*>(job.out) + row * stride;
  LongSums<T> long_sums(out, 1, stride);
  for (int64_t at = job.rows.Start(row); at < end; at += kChain) {
    const int32_t offsets[] = {int32_t(at), int32_t(Min(at + kChain, end))};
    HeadJob chain = job;
    chain.rows.offsets = offsets, chain.rows.n_rows = 1, chain.out = out;
    loop(chain, 0, 1);
    long_sums.SetAside(0);
  }
  long_sums.Finish();
}

// An operand before the status, if there is one, says which of the weights each entry has.
template <class T>
void Sums(const Call& call) {
  HeadJob job = ReadHeads<T>(call, call.in(2), call.out(0));
  if (call.operands.size() > 5) {
    Require(call.in(4).size() == job.rows.capacity, "the order does not fit the matrix");
    job.order = call.in(4).as<int32_t>();
  }
  const auto loop = HeadLoopsOf<T>().sums;
  const RowRuns runs(job.rows, EntryGrain(job.heads * job.width));
  call.pool.For(runs.count(), [&](int64_t run) {
    int64_t first_short = runs.begin(run);
    for (int64_t row = first_short; row < runs.end(run); ++row) {
      if (job.rows.Start(row + 1) - job.rows.Start(row) <= kChain) continue;
      loop(job, std::exchange(first_short, row + 1), row);
      SumLongRow<T>(job, row, loop);
    }
    loop(job, first_short, runs.end(run));
  });
}

template <class T>
void Dots(const Call& call) {
  const HeadJob job = ReadHeads<T>(call, call.out(0), call.in(2));
  const auto loop = HeadLoopsOf<T>().dots;
  if (job.rows.capacity == 0) return;
  call.pool.ForRange(job.rows.capacity, EntryGrain(job.heads * job.width),
                     [&](int64_t begin, int64_t end) { loop(job, begin, end); });
}

// Operands: each entry's row, its column, the rows' terms, the columns' terms, and a status.
template <class T>
void Scores(const Call& call) {
  const Buffer &row_terms = call.in(2), &col_terms = call.in(3), &out = call.out(0);
  const int64_t entries = out.dim(0), heads = out.size(1);
  Require(call.in(0).size() == entries && call.in(1).size() == entries &&
              row_terms.size(1) == heads && col_terms.size(1) == heads,
          "the result does not fit the operands");
  if (heads == 0) return;
  const ScoreJob job{{call.in(0).as<int32_t>(), row_terms.as<T>(), row_terms.dim(0)},
                     {call.in(1).as<int32_t>(), col_terms.as<T>(), col_terms.dim(0)},
                     out.as<T>(),
                     heads};
  const int64_t count = StoredCount(call, entries);
  const auto loop = HeadLoopsOf<T>().scores;
  call.pool.ForRange(count, EntryGrain(heads),
                     [&](int64_t begin, int64_t end) { loop(job, begin, end); });
  std::fill(out.as<T>() + count * heads, out.as<T>() + out.size(), T{0});
}

JSPARSE_KERNEL(edge_scores, (OnFloats<Scores<float>, Scores<double>>));
JSPARSE_KERNEL(head_sums, (OnFloats<Sums<float>, Sums<double>>));
JSPARSE_KERNEL(head_dots, (OnFloats<Dots<float>, Dots<double>>));

}  // namespace
}  // namespace jsparse
