// Batch norm, with the ReLU after it and the padding mask, in one pass for each step.
#include <algorithm>
#include <numeric>
#include <vector>

#include "chains.h"
#include "kernel.h"
#include "loops.h"
#include "scratch.h"

namespace jsparse {
namespace {

constexpr int64_t kGrain = 1 << 15;

// Enough sites to fill whole vectors, and a few of them.
int64_t SitesInLine(int64_t channels) {
  const int64_t least = channels < 128 ? 16 / std::gcd<int64_t>(channels, 16) : 1;
  return least * CeilDiv(64, least * Max(channels, 1));
}

// Values of (sites, channels), seen as lines of several sites, so that few channels still fill
// vectors. Operand 0 holds them, and the last operand is the status.
template <class T>
struct Lines {
  const Call& call;
  int64_t capacity, channels, stored, sites, length;
  const NormLoops& loops;

  explicit Lines(const Call& call, bool rectifies = false)
      : call(call), capacity(call.in(0).dim(0)), channels(call.in(0).size(1)),
        stored(std::clamp<int64_t>(call.operands.back().as<int32_t>()[0], 0, capacity)),
        sites(SitesInLine(channels)), length(sites * channels),
        loops(ActiveLoops().batch_norm[static_cast<int>(DtypeOf<T>())][rectifies]) {}

  T* Values(const Buffer& buffer) const {
    Require(buffer.size() == capacity * channels, "values differ in size");
    return buffer.as<T>();
  }

  T* Row(const Buffer& buffer) const {
    Require(buffer.size() == channels, "a statistic does not fit the channels");
    return buffer.as<T>();
  }

  template <class Number>
  T* Repeat(const Number* row, T* line) const {
    for (int64_t site = 0; site < sites; ++site) std::copy_n(row, channels, line + site * channels);
    return line;
  }

  // Runs a loop that writes the stored sites, and writes 0 for padding.
  void Write(NormLoop loop, const NormLines& job) const {
    T* out = Values(call.out(0));
    call.pool.ForRange(CeilDiv(capacity, sites), kGrain / length, [&](int64_t first, int64_t stop) {
      const int64_t begin = first * sites, end = Min(stop * sites, capacity);
      const int64_t split = std::clamp(stored, begin, end);
      loop(job, begin * channels, split * channels, out);
      std::fill(out + split * channels, out + end * channels, T{0});
    });
  }

  // Runs a loop that sums at most a chain of lines, and adds its two sums to the channels' totals.
  void Sum(NormLoop loop, const NormLines& job, int64_t begin, int64_t end, T* two_lines,
           double* totals) const {
    loop(job, begin * channels, end * channels, two_lines);
    for (int64_t site = 0; site < 2 * sites; ++site) {
      double* to = totals + site / sites * channels;
      for (int64_t c = 0; c < channels; ++c) to[c] += two_lines[site * channels + c];
    }
  }

  // They depend on the stored sites alone, so padding and threads do not change the rounding.
  Chunks Parts() const { return Chunks::OfAtLeast(2 * kGrain / length * sites, stored, 32); }
};

// A count, and each channel's mean and sum of squared deviations from it.
struct Moments {
  double count = 0;
  std::vector<double> means, squares;

  explicit Moments(int64_t channels) : means(channels), squares(channels) {}

  // Chan's update, which loses no digits to a large mean.
  void Merge(const Moments& other) {
    if (other.count == 0) return;
    const double share = other.count / (count + other.count);
    for (size_t c = 0; c < means.size(); ++c) {
      const double apart = other.means[c] - means[c];
      means[c] += apart * share;
      squares[c] += other.squares[c] + apart * apart * count * share;
    }
    count += other.count;
  }
};

// Each block is summed about the mean of the sites before it, which are at least a quarter as many.
// Whatever cancels in the block's own variance is then small beside the variance of them all.
template <class T>
Moments MomentsOf(const Lines<T>& lines, int64_t begin, int64_t end) {
  const int64_t channels = lines.channels;
  const T* x = lines.Values(lines.call.in(0));
  Moments all(channels), block(channels);
  if (begin == end) return all;
  all.count = 1, std::copy_n(x + begin++ * channels, channels, all.means.begin());
  for (int64_t c = 0; c < channels; ++c) all.squares[c] = 0 * all.means[c];  // NaN if infinite.
  const Scratch<T> centre(3 * lines.length);
  std::vector<double> sums(2 * channels);
  for (; begin < end; begin += block.count) {
    block.count = Min(Min(4 * all.count, kChain * lines.sites), end - begin);
    const NormLines job{lines.length, x, lines.Repeat(all.means.data(), centre.get())};
    std::fill(sums.begin(), sums.end(), 0);
    lines.Sum(lines.loops.moments, job, begin, begin + block.count, &centre[lines.length],
              sums.data());
    for (int64_t c = 0; c < channels; ++c) {
      const double shift = sums[c] / block.count;
      block.means[c] = centre[c] + shift;
      block.squares[c] = std::max(sums[channels + c] - shift * sums[c], 0.0);
    }
    all.Merge(block);
  }
  return all;
}

// x -> each channel's mean and biased variance.
template <class T>
void ChannelMoments(const Call& call) {
  const Lines<T> lines(call);
  if (lines.channels == 0) return;
  const Chunks parts = lines.Parts();
  std::vector<Moments> of_part(parts.count, Moments(0));
  call.pool.For(parts.count, [&](int64_t part) {
    of_part[part] = MomentsOf(lines, parts.begin(part), parts.end(part));
  });
  Moments all(lines.channels);
  for (const Moments& part : of_part) all.Merge(part);
  for (int64_t c = 0; c < lines.channels; ++c) {
    lines.Row(call.out(0))[c] = all.means[c];
    lines.Row(call.out(1))[c] = all.squares[c] / std::max(all.count, 1.0);
  }
}

// The operands are x, the mean, the factor and the bias, and then as many as a pass needs of the
// cotangent, a slope and an offset. The attribute says whether a ReLU follows.
template <class T, class Body>
void WithOperands(const Call& call, size_t count, Body body) {
  const Lines<T> lines(call, call.attributes.at(0) != 0);
  if (lines.channels == 0) return;
  const Scratch<T> repeated(count * lines.length);
  const auto line = [&](size_t i) {
    return i < count ? lines.Repeat(lines.Row(call.in(i)), &repeated[i * lines.length]) : nullptr;
  };
  const T *x = lines.Values(call.in(0)), *g = count > 4 ? lines.Values(call.in(4)) : nullptr;
  body(lines, NormLines{lines.length, x, line(1), line(2), line(3), g, line(5), line(6)});
}

template <class T>
void BatchNorm(const Call& call) {
  WithOperands<T>(call, 4, [](const Lines<T>& lines, const NormLines& job) {
    lines.Write(lines.loops.results, job);
  });
}

// Each channel's sum of the cotangent, and of it times the centred x.
template <class T>
void BatchNormSums(const Call& call) {
  WithOperands<T>(call, 5, [&](const Lines<T>& lines, const NormLines& job) {
    const Chunks parts = lines.Parts();
    const int64_t width = lines.channels, size = kChain * lines.sites;
    std::vector<std::vector<double>> of_part(parts.count);
    call.pool.For(parts.count, [&](int64_t part) {
      std::vector<double> totals(2 * width);
      const Scratch<T> sums(2 * lines.length);
      for (int64_t begin = parts.begin(part); begin < parts.end(part); begin += size) {
        const int64_t end = Min(begin + size, parts.end(part));
        lines.Sum(lines.loops.sums, job, begin, end, sums.get(), totals.data());
      }
      of_part[part] = std::move(totals);
    });
    for (int64_t i = 0; i < 2 * width; ++i) {
      double total = 0;
      for (const std::vector<double>& totals : of_part) total += totals[i];
      lines.Row(call.out(i / width))[i % width] = total;
    }
  });
}

template <class T>
void BatchNormGrad(const Call& call) {
  WithOperands<T>(call, 7, [](const Lines<T>& lines, const NormLines& job) {
    lines.Write(lines.loops.gradient, job);
  });
}

JSPARSE_KERNEL(channel_moments, (OnFloats<ChannelMoments<float>, ChannelMoments<double>>));
JSPARSE_KERNEL(batch_norm, (OnFloats<BatchNorm<float>, BatchNorm<double>>));
JSPARSE_KERNEL(batch_norm_sums, (OnFloats<BatchNormSums<float>, BatchNormSums<double>>));
JSPARSE_KERNEL(batch_norm_grad, (OnFloats<BatchNormGrad<float>, BatchNormGrad<double>>));

}  // namespace
}  // namespace jsparse
