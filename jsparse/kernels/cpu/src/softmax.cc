// Softmax over compressed rows, and its Jacobian. Values have a column for each softmax.
#include <algorithm>
#include <limits>

#include "loops.h"
#include "row_tasks.h"

namespace jsparse {
namespace {

template <int N>
using Constant = std::integral_constant<int, N>;

// Runs body(rows, begin, end, width, lanes) over runs of rows, and zeroes the padding. Columns are
// taken `lanes` at a time. Width is a compile-time 1 in the usual case.
template <class T, class Body>
void OverRuns(const Call& call, Body body) {
  const Buffer& out = call.out(0);
  const int64_t width = out.size(1);
  Require(call.in(0).size() > 0, "offsets are empty");
  for (size_t i = 1; i + 1 < call.operands.size(); ++i) {
    Require(call.in(i).size() == out.size(), "the result does not fit the values");
  }
  const Rows rows{call.in(0).as<int32_t>(), nullptr, call.in(0).size() - 1, 0, out.dim(0)};
  const RowRuns runs(rows, Max(call.attributes.at(0), 1));
  call.pool.For(runs.count(), [&](int64_t run) {
    const int64_t begin = runs.begin(run), end = runs.end(run);
    if (width == 1) return body(rows, begin, end, Constant<1>(), Constant<1>());
    if (width % 4 == 0) return body(rows, begin, end, width, Constant<4>());
    body(rows, begin, end, width, Constant<1>());
  });
  std::fill(out.as<T>() + rows.Count() * width, out.as<T>() + out.size(), T{0});
}

// Calls body(each) on every `lanes` columns of every row. each(step) calls step(element, lane).
template <class Width, class Lanes, class Body>
void ForEachGroup(const Rows& rows, int64_t begin, int64_t end, Width width, Lanes lanes, Body body) {
  for (int64_t row = begin; row < end; ++row) {
    const int64_t first = rows.Start(row) * width, stop = rows.Start(row + 1) * width;
    for (int64_t column = 0; first < stop && column < width; column += lanes) {
      body([=](auto step) {
        for (int64_t i = first + column; i < stop; i += width) {
#pragma omp simd
          for (int lane = 0; lane < lanes; ++lane) step(i + lane, lane);
        }
      });
    }
  }
}

// Operands: offsets, x.
template <class T>
void Softmax(const Call& call) {
  const T* x = call.in(1).as<T>();
  T* out = call.out(0).as<T>();
  const auto exp_in_place = ActiveLoops().exp_in_place[static_cast<int>(DtypeOf<T>())];
  OverRuns<T>(call, [=](const Rows& rows, int64_t begin, int64_t end, auto width, auto lanes) {
    constexpr int Lanes = lanes;
    ForEachGroup(rows, begin, end, width, lanes, [=](auto each) {
      T peak[Lanes];
      // A finite peak turns a row of nothing but -inf into zeros, and not NaN.
      std::fill_n(peak, Lanes, std::numeric_limits<T>::lowest());
      each([&](int64_t i, int lane) { peak[lane] = std::max(peak[lane], x[i]); });
      each([&](int64_t i, int lane) { out[i] = x[i] - peak[lane]; });
    });
    const int64_t start = rows.Start(begin);
    exp_in_place(out + start * width, Max(rows.Start(end) - start, 0) * width);
    ForEachGroup(rows, begin, end, width, lanes, [=](auto each) {
      double total[Lanes] = {};
      each([&](int64_t i, int lane) { total[lane] += out[i]; });
      for (double& sum : total) sum = sum == 0 ? 1 : sum;
      each([&](int64_t i, int lane) { out[i] /= static_cast<T>(total[lane]); });
    });
  });
}

// Operands: offsets, y, g.
template <class T>
void SoftmaxGrad(const Call& call) {
  const T *y = call.in(1).as<T>(), *g = call.in(2).as<T>();
  T* out = call.out(0).as<T>();
  OverRuns<T>(call, [=](const Rows& rows, int64_t begin, int64_t end, auto width, auto lanes) {
    constexpr int Lanes = lanes;
    ForEachGroup(rows, begin, end, width, lanes, [=](auto each) {
      double dot[Lanes] = {};
      each([&](int64_t i, int lane) { dot[lane] += y[i] * g[i]; });
      each([&](int64_t i, int lane) { out[i] = y[i] * (g[i] - static_cast<T>(dot[lane])); });
    });
  });
}

JSPARSE_KERNEL(softmax, (OnFloats<Softmax<float>, Softmax<double>>));
JSPARSE_KERNEL(softmax_grad, (OnFloats<SoftmaxGrad<float>, SoftmaxGrad<double>>));

}  // namespace
}  // namespace jsparse
