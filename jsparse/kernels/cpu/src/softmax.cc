// Softmax over compressed rows, and its Jacobian. Values have a column for each softmax.
#include <algorithm>
#include <vector>

#include "loops.h"
#include "row_tasks.h"

namespace jsparse {
namespace {

// Runs body(rows, begin, end, width) over runs of rows, and zeroes the padding. Width is a
// compile-time 1 in the usual case.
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
    if (width > 1) return body(rows, runs.begin(run), runs.end(run), width);
    if (width == 1) body(rows, runs.begin(run), runs.end(run), std::integral_constant<int, 1>());
  });
  std::fill(out.as<T>() + rows.Count() * width, out.as<T>() + out.size(), T{0});
}

// Calls body(first, stop) for each column of each row. Its elements lie `width` apart.
template <class Width, class Body>
void ForEachGroup(const Rows& rows, int64_t begin, int64_t end, Width width, Body body) {
  for (int64_t row = begin; row < end; ++row) {
    const int64_t first = rows.Start(row) * width, stop = rows.Start(row + 1) * width;
    for (int64_t column = 0; first < stop && column < width; ++column) body(first + column, stop);
  }
}

// Operands: offsets, x.
template <class T>
void Softmax(const Call& call) {
  const T* x = call.in(1).as<T>();
  T* out = call.out(0).as<T>();
  const auto exp_in_place = ActiveLoops().exp_in_place[static_cast<int>(DtypeOf<T>())];
  OverRuns<T>(call, [=](const Rows& rows, int64_t begin, int64_t end, auto width) {
    ForEachGroup(rows, begin, end, width, [=](int64_t first, int64_t stop) {
      T peak = x[first];
      for (int64_t i = first; i < stop; i += width) peak = std::max(peak, x[i]);
      for (int64_t i = first; i < stop; i += width) out[i] = x[i] - peak;
    });
    const int64_t start = rows.Start(begin);
    exp_in_place(out + start * width, Max(rows.Start(end) - start, 0) * width);
    ForEachGroup(rows, begin, end, width, [=](int64_t first, int64_t stop) {
      double total = 0;
      for (int64_t i = first; i < stop; i += width) total += out[i];
      const T divisor = static_cast<T>(total);
      for (int64_t i = first; i < stop; i += width) out[i] /= divisor;
    });
  });
}

// Operands: offsets, y, g.
template <class T>
void SoftmaxGrad(const Call& call) {
  const T *y = call.in(1).as<T>(), *g = call.in(2).as<T>();
  T* out = call.out(0).as<T>();
  OverRuns<T>(call, [=](const Rows& rows, int64_t begin, int64_t end, auto width) {
    ForEachGroup(rows, begin, end, width, [=](int64_t first, int64_t stop) {
      double dot = 0;
      for (int64_t i = first; i < stop; i += width) dot += y[i] * g[i];
      for (int64_t i = first; i < stop; i += width) out[i] = y[i] * (g[i] - static_cast<T>(dot));
    });
  });
}

JSPARSE_KERNEL(softmax, (OnFloats<Softmax<float>, Softmax<double>>));
JSPARSE_KERNEL(softmax_grad, (OnFloats<SoftmaxGrad<float>, SoftmaxGrad<double>>));

}  // namespace
}  // namespace jsparse
