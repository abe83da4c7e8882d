// Convolution and its weight gradient: how their work is shared out.
#include <algorithm>

#include "kernel.h"
#include "long_sums.h"
#include "loops.h"
#include "scratch.h"

namespace jsparse {
namespace {

// Operand 0 is the table and operand 1 the input. `weight` and `output` may be gradients.
Convolution ReadConvolution(const Call& call, const Buffer& weight, const Buffer& output) {
  const Buffer &sources = call.in(0), &x = call.in(1);
  const int64_t groups = call.attributes.at(0);
  Require(groups > 0 && weight.dim(0) == sources.dim(0) && weight.dim(1) * groups == x.size(1) &&
              weight.size(2) % groups == 0 && weight.size(2) == output.size(1) &&
              output.dim(0) == sources.size(1) && x.dtype == weight.dtype &&
              x.dtype == output.dtype,
          "shapes do not fit the table");
  return {sources.as<int32_t>(), x.data,        call.in(2).data,
          call.out(0).data,      x.dim(0),      sources.size(1),
          groups,                weight.dim(1), weight.size(2) / groups};
}

int64_t BlockRows(const Call& call) { return std::clamp<int64_t>(call.attributes.at(1), 1, kBlock); }

// Operands: the table, x, the weight. Attributes: the groups, and the rows in a block.
template <class T>
void Convolve(const Call& call) {
  const Convolution job = ReadConvolution(call, call.in(2), call.out(0));
  const auto add_taps = ActiveLoops().convolve[static_cast<int>(DtypeOf<T>())];
  const int64_t width = call.out(0).size(1), taps = call.in(0).dim(0);
  const int64_t rows = BlockRows(call);
  T* out = call.out(0).as<T>();
  call.pool.For(width ? CeilDiv(job.n_outputs, rows) : 0, [&](int64_t block) {
    const int64_t begin = block * rows, end = Min(begin + rows, job.n_outputs);
    std::fill(out + begin * width, out + end * width, T{0});
    // A tap sums a chain of input channels, and adds that to the output.
    constexpr int64_t kTapsAtOnce = kChain / kPartialSum;
    LongSums<T> long_sums(out + begin * width, 1, (end - begin) * width);
    for (int64_t channel = 0; channel < job.group_in; channel += kChain) {
      Convolution part = job;
      part.x = call.in(1).as<T>() + channel, part.other = call.in(2).as<T>() + channel * width;
      part.depth = Min(kChain, job.group_in - channel);
      for (int64_t tap = 0; tap < taps; tap += kTapsAtOnce) {
        const int64_t tap_end = Min(tap + kTapsAtOnce, taps);
        add_taps(part, begin, end, tap, tap_end);
        long_sums.Count(0, kPartialSum * (tap_end - tap));
      }
    }
    long_sums.Finish();
  });
}

// Operands: the table, x, the cotangent. Chunks of outputs are summed apart, and then in order.
template <class T>
void Correlate(const Call& call) {
  const Buffer& result = call.out(0);
  const Convolution job = ReadConvolution(call, result, call.in(2));
  const auto add_taps = ActiveLoops().correlate[static_cast<int>(DtypeOf<T>())];
  const int64_t size = result.size(), tap_size = result.size(1), taps = result.dim(0);
  if (size == 0) return;
  const int64_t block = BlockRows(call);
  const int64_t most = std::clamp<int64_t>((1 << 21) / size, 1, 32);
  const Chunks rows = Chunks::OfAtLeast(8 * kBlock, job.n_outputs, most);
  const Chunks lines = Chunks::OfAtLeast(1, taps, CeilDiv(16, rows.count));
  const Scratch<T> later_chunks((rows.count - 1) * size);
  T* out = result.as<T>();
  call.pool.For(rows.count * lines.count, [&](int64_t task) {
    const int64_t chunk = task / lines.count, tap = lines.begin(task % lines.count);
    const int64_t tap_end = lines.end(task % lines.count);
    T* sums = chunk ? later_chunks.get() + (chunk - 1) * size : out;
    std::fill(sums + tap * tap_size, sums + tap_end * tap_size, T{0});
    Convolution part = job;
    part.out = sums;
    LongSums<T> long_sums(sums + tap * tap_size, 1, (tap_end - tap) * tap_size);
    for (int64_t begin = rows.begin(chunk); begin < rows.end(chunk); begin += block) {
      add_taps(part, begin, Min(begin + block, rows.end(chunk)), tap, tap_end);
      long_sums.Count(0, kPartialSum * CeilDiv(block, kPairsInCache));
    }
    long_sums.Finish();
  });
  call.pool.ForRange(size, (1 << 18) / rows.count, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = 1; chunk < rows.count; ++chunk) {
      const T* sums = later_chunks.get() + (chunk - 1) * size;
      for (int64_t i = begin; i < end; ++i) out[i] += sums[i];
    }
  });
}

JSPARSE_KERNEL(convolve, (OnFloats<Convolve<float>, Convolve<double>>));
JSPARSE_KERNEL(correlate, (OnFloats<Correlate<float>, Correlate<double>>));

}  // namespace
}  // namespace jsparse
