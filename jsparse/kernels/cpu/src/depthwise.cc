// Depthwise convolution and its weight gradient. A weight has a row of channels for each tap.
#include "long_sums.h"
#include "scratch.h"
#include "window_tasks.h"

namespace jsparse {
namespace {

// The table, x, the weight, a status -> the output.
template <class T>
void ConvolveChannels(const Call& call) {
  const Buffer &sources = call.in(0), &x = call.in(1), &weight = call.in(2);
  Require(weight.size() == sources.dim(0) * x.size(1), "the weight does not fit the table");
  RunWindowLoop(call, WindowLoopsOf<T>().weighted_sums, sources, x, weight.as<T>());
}

// The table, x, the cotangent, a status -> the weight's gradient. Chunks of rows are summed apart,
// and then in order.
template <class T>
void CorrelateChannels(const Call& call) {
  const Buffer &x = call.in(1), &g = call.in(2), &out = call.out(0);
  const TapTable table = ReadTapTable(call.in(0), x.dim(0));
  const int64_t width = x.size(1), size = out.size();
  Require(g.dim(0) == table.n_rows && g.size(1) == width && size == table.n_taps * width,
          "shapes do not fit the table");
  if (size == 0) return;
  const WindowLoop add_products = WindowLoopsOf<T>().add_products;
  const int64_t most = std::clamp<int64_t>((1 << 21) / size, 1, 32);
  const Chunks rows = Chunks::OfAtLeast(1024, table.n_rows, most);
  const int64_t stride = CeilDiv(size, 16) * 16;  // No two chunks share a cache line.
  const Scratch<T> partial(rows.count * stride);
  call.pool.For(rows.count, [&](int64_t chunk) {
    T* sums = partial.get() + chunk * stride;
    std::fill_n(sums, size, T{0});
    LongSums<T> long_sums(sums, 1, size);
    const WindowJob job{x.as<T>(), sums, width, g.as<T>()};
    ForEachBlock(table, rows.begin(chunk), rows.end(chunk), [&](const LiveTaps& live) {
      add_products(job, live);
      long_sums.Count(0, live.n_rows);
    });
    long_sums.Finish();
  });
  T* totals = out.as<T>();
  call.pool.ForRange(size, (1 << 18) / rows.count, [&](int64_t begin, int64_t end) {
    std::copy(partial.get() + begin, partial.get() + end, totals + begin);
    for (int64_t chunk = 1; chunk < rows.count; ++chunk) {
      for (int64_t i = begin; i < end; ++i) totals[i] += partial[chunk * stride + i];
    }
  });
}

JSPARSE_KERNEL(convolve_channels, (OnFloats<ConvolveChannels<float>, ConvolveChannels<double>>));
JSPARSE_KERNEL(correlate_channels, (OnFloats<CorrelateChannels<float>, CorrelateChannels<double>>));

}  // namespace
}  // namespace jsparse
