// For each group of entries and each column, the first entry with the largest or smallest value.
// A group without entries gets -1. The one attribute says whether to seek the largest.
#include "loops.h"
#include "row_tasks.h"
#include "scratch.h"

namespace jsparse {
namespace {

Extrema ReadTask(const Call& call) {
  const Buffer &x = call.in(1), &out = call.out(0);
  Require(out.size(1) == x.size(1), "the result does not fit the values");
  return {x.data, x.dim(0), x.size(1), call.attributes.at(0) ? 0 : -1, out.as<int32_t>()};
}

const ExtremaLoops& LoopsFor(const Buffer& x) {
  if (x.dtype == Dtype::kI32) return ActiveLoops().integer_extrema;
  Require(x.dtype == Dtype::kF32 || x.dtype == Dtype::kF64, "a buffer has the wrong dtype");
  return ActiveLoops().extrema[static_cast<int>(x.dtype)];
}

// Offsets, x. Each group is a run of entries.
void RunWinnersKernel(const Call& call) {
  const Extrema task = ReadTask(call);
  const ExtremaLoops& loops = LoopsFor(call.in(1));
  Require(call.in(0).size() == call.out(0).dim(0) + 1, "the result does not fit the offsets");
  const Rows runs{call.in(0).as<int32_t>(), nullptr, call.out(0).dim(0), 0, task.entries};
  const RowRuns shares(runs, EntryGrain(task.width));
  call.pool.For(shares.count(), [&](int64_t share) {
    const Scratch<int64_t> keys(task.width);
    loops.of_runs(task, runs, shares.begin(share), shares.end(share), keys.get());
  });
}

// Slots, x. Entries whose slot is out of range are dropped.
void SlotWinnersKernel(const Call& call) {
  const Extrema task = ReadTask(call);
  const ExtremaLoops& loops = LoopsFor(call.in(1));
  Require(call.in(0).size() == task.entries, "the slots do not fit the values");
  const int32_t* slots = call.in(0).as<int32_t>();
  // Every part reads all slots, which only wide blocks repay.
  const bool split = task.width >= 8 && call.in(1).size() >= 1 << 17;
  const Chunks parts{call.out(0).dim(0), split ? call.pool.threads() : 1};
  call.pool.For(parts.count, [&](int64_t part) {
    const int64_t begin = parts.begin(part), end = parts.end(part);
    const Scratch<char> keys((end - begin) * task.width * call.in(1).item_bytes);
    loops.of_slots(task, slots, begin, end, keys.get());
  });
}

JSPARSE_KERNEL(run_winners, RunWinnersKernel);
JSPARSE_KERNEL(slot_winners, SlotWinnersKernel);

}  // namespace
}  // namespace jsparse
