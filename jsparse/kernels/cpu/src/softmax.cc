// Softmax over compressed rows, and its Jacobian. Values have a column for each softmax.
#include <algorithm>

#include "head_loops.h"
#include "row_tasks.h"

namespace jsparse {
namespace {

// Operands: offsets, and x or else y and g. Runs `loop` over runs of rows, and zeroes the padding.
template <class T>
void OverRuns(const Call& call, SoftmaxLoop loop) {
  const Buffer& out = call.out(0);
  const int64_t width = out.size(1);
  Require(call.in(0).size() > 0 && call.operands.size() > 2, "offsets or values are missing");
  for (size_t i = 1; i + 1 < call.operands.size(); ++i) {
    Require(call.in(i).size() == out.size(), "the result does not fit the values");
  }
  if (width == 0) return;
  const Rows rows{call.in(0).as<int32_t>(), nullptr, call.in(0).size() - 1, 0, out.dim(0)};
  const T* last = call.in(call.operands.size() - 2).as<T>();
  const SoftmaxJob job{rows, call.in(1).as<T>(), last, out.as<T>(), width};
  const RowRuns runs(rows, Max(call.attributes.at(0), 1));
  call.pool.For(runs.count(), [&](int64_t run) { loop(job, runs.begin(run), runs.end(run)); });
  std::fill(out.as<T>() + rows.Count() * width, out.as<T>() + out.size(), T{0});
}

template <class T>
void Softmax(const Call& call) {
  OverRuns<T>(call, HeadLoopsOf<T>().softmax);
}

template <class T>
void SoftmaxGrad(const Call& call) {
  OverRuns<T>(call, HeadLoopsOf<T>().softmax_grad);
}

JSPARSE_KERNEL(softmax, (OnFloats<Softmax<float>, Softmax<double>>));
JSPARSE_KERNEL(softmax_grad, (OnFloats<SoftmaxGrad<float>, SoftmaxGrad<double>>));

}  // namespace
}  // namespace jsparse
