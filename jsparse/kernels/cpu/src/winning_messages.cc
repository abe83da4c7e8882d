// Sums of products with one term for each column of each receiver: that of the edge that won there.
// The work is in step with nodes x width, however many edges there are.
#include "chains.h"
#include "row_tasks.h"
#include "scratch.h"

namespace jsparse {
namespace {

enum Factor { kReceiver, kSender, kEdge };

// Operands: receivers, senders, winners, the three factors, and a status. A factor that is absent
// has no elements. The attributes are the factor that is solved for, and the number of senders.
template <class T>
struct Winning {
  const int32_t *receivers, *senders, *winners;
  const T *receiver, *sender, *edge;
  int64_t n_receivers, n_senders, capacity, width, edge_width;

  explicit Winning(const Call& call)
      : receivers(call.in(0).as<int32_t>()), senders(call.in(1).as<int32_t>()),
        winners(call.in(2).as<int32_t>()), n_receivers(call.in(2).dim(0)),
        n_senders(call.attributes.at(1)), capacity(call.in(0).size()), width(call.in(2).dim(1)),
        edge_width(call.in(5).dim(1)) {
    const auto read = [&](int operand, int64_t size) {
      const Buffer& factor = call.in(operand);
      Require(!factor.size() || factor.size() == size, "a factor does not fit the graph");
      return factor.size() ? factor.as<T>() : nullptr;
    };
    receiver = read(3, n_receivers * width), sender = read(4, n_senders * width);
    edge = read(5, capacity * (edge_width == 1 ? 1 : width));
    Require(call.in(1).size() == capacity, "the senders do not fit the receivers");
  }

  // Calls body(column, edge, sender, term) on the columns [begin, end) of a receiver.
  template <class Body>
  JSPARSE_INLINE void ForEachTerm(int64_t row, int64_t begin, int64_t end, const Body& body) const {
    for (int64_t column = begin; column < end; ++column) {
      const int32_t won = winners[row * width + column];
      if (!InRange(won, capacity) || !InRange(senders[won], n_senders)) continue;
      const int64_t from = senders[won];
      T term = receiver ? receiver[row * width + column] : T{1};
      if (sender) term *= sender[from * width + column];
      if (edge) term *= edge[edge_width == 1 ? won : won * width + column];
      body(column, int64_t{won}, from, term);
    }
  }
};

template <class Body>
void ForEachReceiver(const Pool& pool, int64_t n_receivers, int64_t width, const Body& body) {
  pool.ForRange(n_receivers, EntryGrain(width, 1 << 15), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

template <class T>
void Zero(const Pool& pool, T* numbers, int64_t size) {
  pool.ForRange(size, 1 << 17, [=](int64_t a, int64_t b) { std::fill(numbers + a, numbers + b, 0); });
}

template <class T>
void ToReceivers(const Winning<T>& job, const Pool& pool, T* out) {
  ForEachReceiver(pool, job.n_receivers, job.width, [=](int64_t row) {
    T* to = out + row * job.width;
    std::fill_n(to, job.width, T{0});
    job.ForEachTerm(row, 0, job.width, [=](int64_t i, int64_t, int64_t, T term) { to[i] = term; });
  });
}

// A task has some columns to itself. It sums in double, since a sender may win any number of times.
template <class T>
void ToSenders(const Winning<T>& job, const Pool& pool, T* out) {
  constexpr int64_t kColumns = 16, kAhead = 8;
  pool.For(CeilDiv(job.width, kColumns), [=](int64_t task) {
    const int64_t begin = task * kColumns, size = Min(kColumns, job.width - begin);
    const Scratch<double> scratch(job.n_senders * size);
    double* sums = scratch.get();
    std::fill_n(sums, job.n_senders * size, 0.0);
    for (int64_t row = 0; row < job.n_receivers; ++row) {
      const int64_t next = Min(row + kAhead, job.n_receivers - 1) * job.width + begin;
      __builtin_prefetch(job.winners + next);
      if (job.receiver) __builtin_prefetch(job.receiver + next);
      job.ForEachTerm(row, begin, begin + size, [=](int64_t i, int64_t, int64_t from, T term) {
        sums[from * size + i - begin] += term;
      });
    }
    for (int64_t row = 0; row < job.n_senders; ++row) {
      std::copy_n(sums + row * size, size, out + row * job.width + begin);
    }
  });
}

// Only an edge's own receiver writes to it, whatever corrupt winners say.
template <class T, class Sum>
void ToEdges(const Winning<T>& job, const Pool& pool, Sum* out, int64_t out_width) {
  Zero(pool, out, job.capacity * out_width);
  ForEachReceiver(pool, job.n_receivers, job.width, [=](int64_t row) {
    job.ForEachTerm(row, 0, job.width, [=](int64_t i, int64_t edge, int64_t, T term) {
      if (job.receivers[edge] == row) out[out_width == 1 ? edge : edge * out_width + i] += term;
    });
  });
}

template <class T>
void WinningKernel(const Call& call) {
  const Winning<T> job(call);
  const int64_t factor = call.attributes.at(0), width = call.out(0).dim(1);
  const int64_t length = factor == kReceiver ? job.n_receivers
                         : factor == kSender ? job.n_senders
                                             : job.capacity;
  Require(call.out(0).dim(0) == length && (width == job.width || (width == 1 && factor == kEdge)),
          "the result does not fit the graph");
  T* out = call.out(0).as<T>();
  if (factor == kReceiver) return ToReceivers(job, call.pool, out);
  if (factor == kSender) return ToSenders(job, call.pool, out);
  if (width == job.width || job.width <= kChain) return ToEdges(job, call.pool, out, width);
  const Scratch<double> sums(length);
  ToEdges(job, call.pool, sums.get(), 1);
  std::copy_n(sums.get(), length, out);
}

JSPARSE_KERNEL(winning_messages, (OnFloats<WinningKernel<float>, WinningKernel<double>>));

}  // namespace
}  // namespace jsparse
