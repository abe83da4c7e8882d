// Max and average pooling. A gradient goes through the reversed table, so that each input collects
// from its own windows and no two threads write to one place.
#include "scratch.h"
#include "window_tasks.h"

namespace jsparse {
namespace {

int16_t* ReadWinners(const Buffer& winners, const Buffer& pooled) {
  Require(winners.item_bytes == sizeof(int16_t) && winners.size() == pooled.size(),
          "the winners do not fit the pooled values");
  return static_cast<int16_t*>(winners.data);
}

// The table, x, a status -> the maxima, and perhaps the winners.
template <class T>
void MaxPool(const Call& call) {
  const TypedWindowLoops& loops = WindowLoopsOf<T>();
  if (call.results.size() == 1) return RunWindowLoop(call, loops.maxima, call.in(0), call.in(1));
  RunWindowLoop(call, loops.maxima_and_winners, call.in(0), call.in(1), nullptr,
                ReadWinners(call.out(1), call.out(0)));
}

// Where the pattern is invalid the maxima are NaN, and nobody wins.
void MaxPoolIfValid(const Call& call) {
  Call checked = call;
  const Buffer& status = call.in(2);
  if (call.results.size() == 2 && status.size() == 2 && status.as<int32_t>()[1] != kNoError) {
    std::fill_n(ReadWinners(call.out(1), call.out(0)), call.out(0).size(), int16_t{-1});
    checked.results.pop_back();
  }
  OnFloats<MaxPool<float>, MaxPool<double>>(checked);
}

// A table, the winners, x, a status -> the sums of the terms that won. The attribute says whether
// the table is the reversed one, so that `x` is pooled and the result is not.
template <class T>
void SumWinners(const Call& call) {
  const TypedWindowLoops& loops = WindowLoopsOf<T>();
  const bool is_reversed = call.attributes.at(0) != 0;
  RunWindowLoop(call, is_reversed ? loops.won_at_sources : loops.won_at_rows, call.in(0),
                call.in(2), nullptr, ReadWinners(call.in(1), is_reversed ? call.in(2) : call.out(0)));
}

// A table, x, a status -> the sums over the attribute, or if that is 0, the means.
template <class T>
void AvgPool(const Call& call) {
  RunWindowLoop(call, WindowLoopsOf<T>().means, call.in(0), call.in(1), nullptr, nullptr,
                call.attributes.at(0));
}

// Writes 1 over the number of live taps, for the rows [begin, end).
template <class T>
void WriteShares(const TapTable& table, int64_t begin, int64_t end, T* shares) {
  constexpr int64_t kRows = 2048;
  const uint32_t extent = static_cast<uint32_t>(table.n_sources);
  for (; begin < end; begin += kRows) {
    const int64_t n = Min(kRows, end - begin);
    int32_t counts[kRows] = {};
    for (int64_t tap = 0; tap < table.n_taps; ++tap) {
      const int32_t* sources = table.sources + tap * table.n_rows + begin;
      for (int64_t i = 0; i < n; ++i) counts[i] += static_cast<uint32_t>(sources[i]) < extent;
    }
    for (int64_t i = 0; i < n; ++i) shares[begin + i] = T{1} / std::max(counts[i], 1);
  }
}

// The table, the reversed table, the cotangent, a status -> the gradient of the means.
template <class T>
void AvgPoolGrad(const Call& call) {
  const TapTable table = ReadTapTable(call.in(0), call.out(0).dim(0));
  Require(table.n_rows == call.in(2).dim(0), "shapes do not fit the table");
  const Scratch<T> shares(table.n_rows);
  call.pool.ForRange(table.n_rows, RowGrain(table, 0), [&](int64_t begin, int64_t end) {
    WriteShares(table, begin, end, shares.get());
  });
  RunWindowLoop(call, WindowLoopsOf<T>().scaled_sums, call.in(1), call.in(2), shares.get());
}

JSPARSE_KERNEL(max_pool, MaxPoolIfValid);
JSPARSE_KERNEL(sum_winners, (OnFloats<SumWinners<float>, SumWinners<double>>));
JSPARSE_KERNEL(avg_pool, (OnFloats<AvgPool<float>, AvgPool<double>>));
JSPARSE_KERNEL(avg_pool_grad, (OnFloats<AvgPoolGrad<float>, AvgPoolGrad<double>>));

}  // namespace
}  // namespace jsparse
