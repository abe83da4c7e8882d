// Messages that are reduced in registers, a panel of columns at a time, and never stored.
#pragma once

#include "../chains.h"
#include "../loops.h"
#include "panel.h"

namespace jsparse::JSPARSE_ISA {

// Their choice of operands is made for each edge, where it is always predicted. Making it at
// compile time would multiply the code by five.
template <class T, int Lanes, int Vectors>
class MessagePanel {
 public:
  using V = Vector<Accumulator<T>, Lanes>;
  struct Row {
    V vectors[Vectors];
  };

  JSPARSE_INLINE MessagePanel(const Messages& job, int64_t column, int64_t columns)
      : job_(job), senders_(job.sender, job.width, column, columns),
        edges_(job.edge, job.width, column, columns),
        is_wide_(job.edge && job.edge_width == job.width),
        senders_until_(job.sender ? senders_.PrefetchUntil(job.rows, kAhead) : 0),
        edges_until_(is_wide_ && job.order ? job.rows.capacity - kAhead : 0) {}

  JSPARSE_INLINE int32_t EdgeAt(int64_t place) const {
    return job_.order ? job_.order[place] : static_cast<int32_t>(place);
  }

  // Calls body(vector's number, vector) on the message at a place, unless an index is corrupt.
  template <class Body>
  JSPARSE_INLINE void Read(int64_t place, const Body& body) const {
    const int32_t sender = job_.rows.cols[place], edge = EdgeAt(place);
    if (place < senders_until_) senders_.Prefetch(job_.rows.cols[place + kAhead]);
    if (place < edges_until_) edges_.Prefetch(job_.order[place + kAhead]);
    if (__builtin_expect(!InRange(sender, job_.rows.n_cols), 0)) return;
    const auto each = [&](const auto& message) __attribute__((always_inline)) {
#pragma GCC unroll 16
      for (int i = 0; i < Vectors; ++i) body(i, message(i));
    };
    const auto of_sender = [&](int i) __attribute__((always_inline)) {
      return Load<Lanes>(senders_.At(sender, i));
    };
    const auto of_edge = [&](int i) __attribute__((always_inline)) {
      return Load<Lanes>(edges_.At(edge, i));
    };
    const auto combined = [&](const auto& other) __attribute__((always_inline)) {
      if (job_.adds) {
        each([&](int i) __attribute__((always_inline)) { return of_sender(i) + other(i); });
      } else {
        each([&](int i) __attribute__((always_inline)) { return of_sender(i) * other(i); });
      }
    };
    if (!job_.edge) return each(of_sender);
    if (__builtin_expect(!InRange(edge, job_.rows.capacity), 0)) return;
    if (!job_.sender) return each(of_edge);
    if (is_wide_) return combined(of_edge);
    const Accumulator<T> number = LoadOne(static_cast<const T*>(job_.edge) + edge);
    combined([&](int) __attribute__((always_inline)) { return number; });
  }

 private:
  static constexpr int64_t kAhead = 12;
  const Messages job_;
  const Panel<const T, Lanes, Vectors> senders_, edges_;
  const bool is_wide_;
  const int64_t senders_until_, edges_until_;
};

template <class T, int Lanes, int Vectors>
void SumPanel(const Messages& job, int64_t begin, int64_t end, int64_t column, int64_t columns) {
  using Source = MessagePanel<T, Lanes, Vectors>;
  const Source messages(job, column, columns);
  const Panel<Accumulator<T>, Lanes, Vectors> out(job.out, job.width, column, columns);
  const auto sum_of = [&](int64_t place, int64_t stop) __attribute__((always_inline)) {
    typename Source::Row sums = {};
    for (; place < stop; ++place) {
      messages.Read(place, [&](int i, auto x) __attribute__((always_inline)) {
        sums.vectors[i] += x;
      });
    }
    return sums;
  };
  const Rows rows = job.rows;
  for (int64_t row = begin; row < end; ++row) {
    const auto sums = SumInChains<Accumulator<T>>(rows.Start(row), rows.Start(row + 1), sum_of);
#pragma GCC unroll 16
    for (int i = 0; i < Vectors; ++i) Store(out.At(row, i), sums.vectors[i]);
  }
}

// It seeks the largest of `sign` times each message. The first of equal ones wins, as does a NaN.
template <class T, int Lanes, int Vectors>
void BestPanel(const Messages& job, int64_t begin, int64_t end, int64_t column, int64_t columns) {
  using Number = Accumulator<T>;
  using V = Vector<Number, Lanes>;
  using Edges = decltype(V{} < V{});
  const MessagePanel<T, Lanes, Vectors> messages(job, column, columns);
  const Panel<Number, Lanes, Vectors> out(job.out, job.width, column, columns);
  const Panel<int32_t, Lanes, Vectors> winners(job.winners, job.width, column, columns);
  const Number sign = job.largest ? 1 : -1;
  const Rows rows = job.rows;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t first = rows.Start(row), stop = rows.Start(row + 1);
    V best[Vectors];
    Edges found[Vectors];
#pragma GCC unroll 16
    for (int i = 0; i < Vectors; ++i) {
      best[i] = V{} - static_cast<Number>(__builtin_inf());
      found[i] = Edges{} + (first < stop ? messages.EdgeAt(first) : -1);
    }
    for (int64_t place = first; place < stop; ++place) {
      const Edges edge = Edges{} + messages.EdgeAt(place);
      messages.Read(place, [&](int i, V message) __attribute__((always_inline)) {
        const V key = sign * message;
        const Edges stays = (key <= best[i]) | (best[i] != best[i]);
        best[i] = stays ? best[i] : key;
        found[i] = stays ? found[i] : edge;
      });
    }
#pragma GCC unroll 16
    for (int i = 0; i < Vectors; ++i) {
      Store(out.At(row, i), first < stop ? sign * best[i] : V{});
      if (!job.winners) continue;
      Store(winners.At(row, i), __builtin_convertvector(found[i], Vector<int32_t, Lanes>));
    }
  }
}

template <class T, bool SeeksBest>
void ReduceMessages(const Messages& job, int64_t begin, int64_t end) {
  ForEachPanel<T, 4>(job.width, [&](auto lanes, auto vectors, int64_t column, int64_t columns) {
    if constexpr (SeeksBest) {
      BestPanel<T, lanes, vectors>(job, begin, end, column, columns);
    } else {
      SumPanel<T, lanes, vectors>(job, begin, end, column, columns);
    }
  });
}

}  // namespace jsparse::JSPARSE_ISA
