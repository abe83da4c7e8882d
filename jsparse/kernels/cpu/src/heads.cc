// Products for several heads on one pattern: how their work is shared out.
#include "long_sums.h"
#include "loops.h"
#include "row_tasks.h"

namespace jsparse {
namespace {

// Operands: offsets, cols, weights or the dense rows on the left, and a dense row for each column.
template <class T>
Heads ReadHeads(const Call& call, const Buffer& by_entry, const Buffer& by_row) {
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
void SumLongRow(const Heads& job, int64_t row, Loop loop) {
  const int64_t stride = job.heads * job.width, end = job.rows.Start(row + 1);
  T* out = static_cast<T*>(job.out) + row * stride;
  LongSums<T> long_sums(out, 1, stride);
  for (int64_t at = job.rows.Start(row); at < end; at += kChain) {
    const int32_t offsets[] = {int32_t(at), int32_t(Min(at + kChain, end))};
    Heads chain = job;
    chain.rows.offsets = offsets, chain.rows.n_rows = 1, chain.out = out;
    loop(chain, 0, 1);
    long_sums.SetAside(0);
  }
  long_sums.Finish();
}

template <class T>
void Sums(const Call& call) {
  const Heads job = ReadHeads<T>(call, call.in(2), call.out(0));
  const auto loop = ActiveLoops().head_sums[static_cast<int>(DtypeOf<T>())];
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
  const Heads job = ReadHeads<T>(call, call.out(0), call.in(2));
  const auto loop = ActiveLoops().head_dots[static_cast<int>(DtypeOf<T>())];
  if (job.rows.capacity == 0) return;
  call.pool.ForRange(job.rows.capacity, EntryGrain(job.heads * job.width),
                     [&](int64_t begin, int64_t end) { loop(job, begin, end); });
}

JSPARSE_KERNEL(head_sums, (OnFloats<Sums<float>, Sums<double>>));
JSPARSE_KERNEL(head_dots, (OnFloats<Dots<float>, Dots<double>>));

}  // namespace
}  // namespace jsparse
