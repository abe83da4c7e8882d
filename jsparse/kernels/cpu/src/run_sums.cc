// Sums of runs of entries, which need no slot for each entry and share out among threads.
#include "row_tasks.h"

namespace jsparse {
namespace {

// Offsets, a vector of values -> the sum of each run. Floats are added as doubles.
void RunSumsKernel(const Call& call) {
  const Buffer &offsets = call.in(0), &values = call.in(1), &out = call.out(0);
  Require(offsets.size() == out.size() + 1, "the result does not fit the offsets");
  const Rows runs{offsets.as<int32_t>(), nullptr, out.size(), 0, values.size()};
  const RowRuns shares(runs, EntryGrain(1));
  WithFloatType(values, [&](auto zero) {
    using T = decltype(zero);
    const T* x = values.as<T>();
    T* sums = out.as<T>();
    call.pool.For(shares.count(), [&](int64_t share) {
      for (int64_t run = shares.begin(share); run < shares.end(share); ++run) {
        constexpr int kChains = 8;
        const int64_t stop = runs.Start(run + 1);
        int64_t entry = runs.Start(run);
        double total = 0;
        if (stop - entry >= 2 * kChains) {
          double chains[kChains] = {};
          for (; entry + kChains <= stop; entry += kChains) {
#pragma omp simd
            for (int i = 0; i < kChains; ++i) chains[i] += x[entry + i];
          }
          for (const double chain : chains) total += chain;
        }
        for (; entry < stop; ++entry) total += x[entry];
        sums[run] = static_cast<T>(total);
      }
    });
  });
}

JSPARSE_KERNEL(run_sums, RunSumsKernel);

}  // namespace
}  // namespace jsparse
