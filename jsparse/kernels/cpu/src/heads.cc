// Products for several heads on one pattern: how their work is shared out.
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

template <class T>
void Sums(const Call& call) {
  const Heads job = ReadHeads<T>(call, call.in(2), call.out(0));
  const auto loop = ActiveLoops().head_sums[static_cast<int>(DtypeOf<T>())];
  const RowRuns runs(job.rows, EntryGrain(job.heads * job.width));
  call.pool.For(runs.count(), [&](int64_t run) { loop(job, runs.begin(run), runs.end(run)); });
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
