// Sums of runs of entries, which need no slot for each entry and share out among threads.
#include "row_tasks.h"
#include "stretches.h"

namespace jsparse {
namespace {

// Floats are added as doubles.
template <class T, class Value, class Prefetch>
void SumRuns(const Rows runs, int64_t run, int64_t end, Value value, Prefetch prefetch, T* sums) {
  int64_t entry = 0;  // It never goes back, so falling offsets cannot multiply the work.
  const auto sum_run = [&] {
    constexpr int kChains = 8;
    const int64_t stop = runs.Start(run + 1);
    entry = Max(entry, runs.Start(run));
    double total = 0;
    if (stop - entry >= 2 * kChains) {
      double chains[kChains] = {};
      for (; entry + kChains <= stop; entry += kChains) {
#pragma omp simd
        for (int i = 0; i < kChains; ++i) chains[i] += value(entry + i);
      }
      for (const double chain : chains) total += chain;
    }
    for (; entry < stop; ++entry) total += value(entry);
    sums[run++] = static_cast<T>(total);
  };
  while (run < end) {
    constexpr int64_t kRuns = kStretch - 1;
    prefetch(runs.Start(run));
    if (run + kRuns <= end && IsStretch(runs.offsets + run, runs.capacity + 1)) {
      for (int64_t i = 0; i < kRuns; ++i) sums[run + i] = T{0} + value(runs.offsets[run] + i);
      run += kRuns;
    } else {
      for (const int64_t stop = Min(run + kRuns, end); run < stop;) sum_run();
    }
  }
}

// Offsets, a vector of values, and optionally the order in which to take them -> each run's sum.
void RunSumsKernel(const Call& call) {
  const Buffer &offsets = call.in(0), &values = call.in(1), &out = call.out(0);
  const bool has_order = call.operands.size() > 2;
  const int64_t size = values.size();
  Require(offsets.size() == out.size() + 1, "the result does not fit the offsets");
  Require(!has_order || call.in(2).size() == size, "the order does not fit the values");
  const int32_t* order = has_order ? call.in(2).as<int32_t>() : nullptr;
  const Rows runs{offsets.as<int32_t>(), nullptr, out.size(), 0, size};
  const RowRuns shares(runs, EntryGrain(1));
  WithFloatType(values, [&](auto zero) {
    using T = decltype(zero);
    const T* x = values.as<T>();
    call.pool.For(shares.count(), [&](int64_t share) {
      const auto prefetch = [=](int64_t i) {
        if (order) PrefetchStretch(order, i, size, x, size, sizeof(T));
      };
      const auto sum = [&](auto value) {
        SumRuns(runs, shares.begin(share), shares.end(share), value, prefetch, out.as<T>());
      };
      if (!has_order) return sum([=](int64_t i) { return x[i]; });
      sum([=](int64_t i) { return InRange(order[i], size) ? x[order[i]] : zero; });
    });
  });
}

JSPARSE_KERNEL(run_sums, RunSumsKernel);

}  // namespace
}  // namespace jsparse
