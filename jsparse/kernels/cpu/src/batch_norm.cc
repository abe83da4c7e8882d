// Batch norm, with the ReLU after it and the padding mask, in one pass for each step.
// The passes wait for memory, so they are not compiled for each instruction set.
#include <algorithm>
#include <vector>

#include "chains.h"
#include "kernel.h"

namespace jsparse {
namespace {

constexpr int64_t kGrain = 1 << 15;

// Values of (sites, channels), seen as lines of several sites, so that few channels still fill
// vectors. Operand 0 holds them, and the last operand is the status.
template <class T>
struct Lines {
  const Call& call;
  int64_t capacity, channels, stored, sites, length;

  explicit Lines(const Call& call)
      : call(call), capacity(call.in(0).dim(0)), channels(call.in(0).size(1)),
        stored(std::clamp<int64_t>(call.operands.back().as<int32_t>()[0], 0, capacity)),
        sites(CeilDiv(128, std::max<int64_t>(channels, 1))), length(sites * channels) {}

  T* Values(const Buffer& buffer) const {
    Require(buffer.size() == capacity * channels, "values differ in size");
    return buffer.as<T>();
  }

  T* Row(const Buffer& buffer) const {
    Require(buffer.size() == channels, "a statistic does not fit the channels");
    return buffer.as<T>();
  }

  // An operand with a number for each channel, repeated to the length of a line.
  std::vector<T> Repeated(size_t operand) const {
    std::vector<T> line(length);
    for (int64_t site = 0; site < sites; ++site) {
      std::copy_n(Row(call.in(operand)), channels, line.data() + site * channels);
    }
    return line;
  }

  // Calls body(first element, elements) on the lines of the sites [begin, end).
  template <class Body>
  JSPARSE_INLINE void ForEach(int64_t begin, int64_t end, const Body& body) const {
    for (; begin < end; begin += sites) body(begin * channels, Min(sites, end - begin) * channels);
  }

  // Writes value(element, place in its line) for stored sites, and 0 for padding.
  template <class Value>
  void Write(T* out, Value value) const {
    call.pool.ForRange(capacity, kGrain / length * sites, [&](int64_t begin, int64_t end) {
      const int64_t split = std::clamp(stored, begin, end);
      ForEach(begin, split, [out, value](int64_t first, int64_t count) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) out[first + i] = value(first + i, i);
      });
      std::fill(out + split * channels, out + end * channels, T{0});
    });
  }

  // Adds term(element, place in its line) to the channels' totals, for at most a chain of lines.
  template <class Term>
  void Sum(int64_t begin, int64_t end, Term term, T* line, double* totals) const {
    std::fill_n(line, length, T{0});
    // Four lines at once spare three quarters of the stores.
    for (const int64_t step = length; begin + 4 * sites <= end; begin += 4 * sites) {
      const int64_t first = begin * channels;
#pragma omp simd
      for (int64_t i = 0; i < step; ++i) {
        const int64_t k = first + i;
        line[i] += (term(k, i) + term(k + step, i)) + (term(k + 2 * step, i) + term(k + 3 * step, i));
      }
    }
    ForEach(begin, end, [line, term](int64_t first, int64_t count) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) line[i] += term(first + i, i);
    });
    for (int64_t site = 0; site < sites; ++site) {
      for (int64_t c = 0; c < channels; ++c) totals[c] += line[site * channels + c];
    }
  }

  // The sites that are summed at once. They stay in the first-level cache for a second sum.
  int64_t Block() const { return sites * std::clamp<int64_t>(4096 / length / 4 * 4, 4, kChain); }

  // They depend on the stored sites alone, so padding and threads do not change the rounding.
  Chunks Parts() const { return Chunks::OfAtLeast(kGrain / length * sites, stored, 32); }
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

template <class T>
Moments MomentsOf(const Lines<T>& lines, int64_t begin, int64_t end) {
  const T* x = lines.Values(lines.call.in(0));
  Moments all(lines.channels), block(lines.channels);
  std::vector<T> sums(lines.length), centres(lines.length);
  const T* centre = centres.data();
  for (const int64_t size = lines.Block(); begin < end; begin += size) {
    const int64_t stop = Min(begin + size, end);
    block.count = stop - begin;
    std::fill(block.means.begin(), block.means.end(), 0);
    std::fill(block.squares.begin(), block.squares.end(), 0);
    lines.Sum(begin, stop, [=](int64_t k, int64_t) { return x[k]; }, sums.data(), block.means.data());
    for (int64_t c = 0; c < lines.channels; ++c) centres[c] = block.means[c] /= block.count;
    for (int64_t i = lines.channels; i < lines.length; ++i) centres[i] = centre[i - lines.channels];
    const auto square = [=](int64_t k, int64_t i) { return (x[k] - centre[i]) * (x[k] - centre[i]); };
    lines.Sum(begin, stop, square, sums.data(), block.squares.data());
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

// Operands 0 to 3 are x, the mean, the factor and the bias. The attribute says whether a ReLU
// follows. Calls body(lines, centred, normalized, passed, factor), where the three functions take
// an element and its place in a line, and `passed` also takes the cotangent there.
template <class T, class Body>
void WithNormalization(const Call& call, Body body) {
  const Lines<T> lines(call);
  if (lines.channels == 0) return;
  const std::vector<T> means = lines.Repeated(1), factors = lines.Repeated(2);
  const std::vector<T> biases = lines.Repeated(3);
  const T *x = lines.Values(call.in(0)), *mean = means.data(), *factor = factors.data();
  const auto centred = [=](int64_t k, int64_t i) { return x[k] - mean[i]; };
  const auto normalized = [=, bias = biases.data()](int64_t k, int64_t i) {
    return centred(k, i) * factor[i] + bias[i];
  };
  if (call.attributes.at(0) == 0) {
    return body(lines, centred, normalized, [](int64_t, int64_t, T g) { return g; }, factor);
  }
  const auto rectified = [=](int64_t k, int64_t i) {
    const T value = normalized(k, i);
    return value < 0 ? T{0} : value;  // NaN passes.
  };
  const auto passed = [=](int64_t k, int64_t i, T g) { return normalized(k, i) > 0 ? g : T{0}; };
  body(lines, centred, rectified, passed, factor);
}

template <class T>
void BatchNorm(const Call& call) {
  WithNormalization<T>(call, [&](const Lines<T>& lines, auto, auto normalized, auto, const T*) {
    lines.Write(lines.Values(call.out(0)), normalized);
  });
}

// Operand 4 is the cotangent -> each channel's sum of it, and of it times the centred x.
template <class T>
void BatchNormSums(const Call& call) {
  WithNormalization<T>(call, [&](const Lines<T>& lines, auto centred, auto, auto passed, const T*) {
    const T* g = lines.Values(call.in(4));
    const Chunks parts = lines.Parts();
    const int64_t width = lines.channels, size = lines.Block();
    std::vector<std::vector<double>> of_part(parts.count);
    call.pool.For(parts.count, [&](int64_t part) {
      std::vector<double> totals(2 * width);
      std::vector<T> sums(lines.length), passing(size * width);
      for (int64_t begin = parts.begin(part); begin < parts.end(part); begin += size) {
        const int64_t end = Min(begin + size, parts.end(part)), first = begin * width;
        T* kept = passing.data();
        const auto plain = [=](int64_t k, int64_t i) { return kept[k - first] = passed(k, i, g[k]); };
        const auto weighted = [=](int64_t k, int64_t i) { return kept[k - first] * centred(k, i); };
        lines.Sum(begin, end, plain, sums.data(), totals.data());
        lines.Sum(begin, end, weighted, sums.data(), totals.data() + width);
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

// Operands 4 to 6 are the cotangent, a slope and an offset -> the gradient of x.
template <class T>
void BatchNormGrad(const Call& call) {
  WithNormalization<T>(call, [&](const Lines<T>& lines, auto centred, auto, auto passed,
                                 const T* factor) {
    const std::vector<T> slopes = lines.Repeated(5), offsets = lines.Repeated(6);
    const T *g = lines.Values(call.in(4)), *slope = slopes.data(), *offset = offsets.data();
    lines.Write(lines.Values(call.out(0)), [=](int64_t k, int64_t i) {
      return passed(k, i, g[k]) * factor[i] + (centred(k, i) * slope[i] + offset[i]);
    });
  });
}

JSPARSE_KERNEL(channel_moments, (OnFloats<ChannelMoments<float>, ChannelMoments<double>>));
JSPARSE_KERNEL(batch_norm, (OnFloats<BatchNorm<float>, BatchNorm<double>>));
JSPARSE_KERNEL(batch_norm_sums, (OnFloats<BatchNormSums<float>, BatchNormSums<double>>));
JSPARSE_KERNEL(batch_norm_grad, (OnFloats<BatchNormGrad<float>, BatchNormGrad<double>>));

}  // namespace
}  // namespace jsparse
