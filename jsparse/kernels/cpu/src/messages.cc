// The built-in messages of a graph. An operand that is absent has no elements.
#include <limits>

#include "loops.h"
#include "row_tasks.h"

namespace jsparse {
namespace {

const void* IfPresent(const Buffer& buffer) { return buffer.size() ? buffer.data : nullptr; }

// Offsets, others, order, sender, edge, status -> reduced messages, and perhaps the winners.
// The attributes are the number of senders, whether messages add, and the reduction: 0 for sums,
// 1 for the largest and -1 for the smallest.
void ReduceKernel(const Call& call) {
  const Buffer &order = call.in(2), &sender = call.in(3), &edge = call.in(4), &out = call.out(0);
  const Rows rows = ReadRows(call.in(0), call.in(1), call.attributes.at(0));
  const int64_t width = out.dim(1), edge_width = edge.dim(1);
  const bool seeks_best = call.attributes.at(2) != 0, has_winners = call.results.size() == 2;
  const int type = static_cast<int>(sender.dtype);
  Require(type < kFloatTypes && edge.dtype == sender.dtype &&
              out.dtype == (sender.dtype == Dtype::kF64 ? Dtype::kF64 : Dtype::kF32),
          "a buffer has the wrong dtype");
  Require(out.dim(0) == rows.n_rows && call.out(has_winners).size() == out.size() &&
              (seeks_best || !has_winners) &&
              (!order.size() || order.size() == rows.capacity) &&
              (!sender.size() || sender.size() == rows.n_cols * width) &&
              (!edge.size() || edge.size() == rows.capacity * edge_width) &&
              (!edge.size() || edge_width == width ||
               (edge_width == 1 && (sender.size() || !rows.n_cols))),
          "dense shapes do not fit the graph");
  const Messages job{rows,
                     order.size() ? order.as<int32_t>() : nullptr,
                     IfPresent(sender),
                     IfPresent(edge),
                     out.data,
                     has_winners ? call.out(1).as<int32_t>() : nullptr,
                     width,
                     edge_width,
                     call.attributes.at(1) != 0,
                     call.attributes.at(2) > 0};
  Require(call.in(5).size() == 2, "the last operand is not a status");
  const bool is_valid = call.in(5).as<int32_t>()[1] == kNoError;
  if (!is_valid || (!job.sender && !job.edge) || width == 0 || rows.n_cols == 0) {
    if (has_winners) std::fill_n(job.winners, out.size(), -1);
    return WithFloatType(out, [&](auto zero) {
      using T = decltype(zero);
      std::fill_n(out.as<T>(), out.size(), is_valid ? zero : std::numeric_limits<T>::quiet_NaN());
    });
  }
  const auto loop = (seeks_best ? ActiveLoops().best_messages : ActiveLoops().message_sums)[type];
  const RowRuns runs(rows, EntryGrain(width));
  call.pool.For(runs.count(), [&](int64_t run) { loop(job, runs.begin(run), runs.end(run)); });
}

// Receivers, senders, receiver, sender, status -> the product of the two rows for each edge.
template <class T>
void EdgeProducts(const Call& call) {
  const Buffer &left = call.in(2), &right = call.in(3), &out = call.out(0);
  const int64_t size = out.dim(0), width = out.dim(1);
  Require(call.in(0).size() == size && call.in(1).size() == size && left.dim(1) == width &&
              right.dim(1) == width,
          "dense shapes do not fit the graph");
  const int32_t *receivers = call.in(0).as<int32_t>(), *senders = call.in(1).as<int32_t>();
  const int64_t n_receivers = left.dim(0), n_senders = right.dim(0);
  const T *by_receiver = left.as<T>(), *by_sender = right.as<T>();
  T* products = out.as<T>();
  call.pool.ForRange(size, EntryGrain(width), [=](int64_t begin, int64_t end) {
    for (int64_t edge = begin; edge < end; ++edge) {
      T* to = products + edge * width;
      if (!InRange(receivers[edge], n_receivers) || !InRange(senders[edge], n_senders)) {
        std::fill_n(to, width, T{0});
        continue;
      }
      const T *a = by_receiver + receivers[edge] * width, *b = by_sender + senders[edge] * width;
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) to[i] = a[i] * b[i];
    }
  });
}

JSPARSE_KERNEL(reduce_messages, ReduceKernel);
JSPARSE_KERNEL(edge_products, (OnFloats<EdgeProducts<float>, EdgeProducts<double>>));

}  // namespace
}  // namespace jsparse
