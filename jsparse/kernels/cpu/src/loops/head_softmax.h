// Softmax over compressed rows, and its Jacobian. A vector holds several heads of one entry, or if
// there is only one head, several entries.
#pragma once

#include "../head_loops.h"
#include "panel.h"
#include "softmax.h"

namespace jsparse::JSPARSE_ISA {

template <class To, class V>
JSPARSE_INLINE auto Convert(V vector) {
  return __builtin_convertvector(vector, Vector<To, kLanesOf<V>>);
}

// A vector's worth of a row.
template <class T, int Lanes>
struct WholePart {
  using V = Vector<T, Lanes>;
  static constexpr bool kIsWhole = true;
  int64_t at;

  JSPARSE_INLINE V Read(const T* x, V = V{}) const { return Load<Lanes>(x + at); }
  JSPARSE_INLINE void Write(T* x, V numbers) const { Store(x + at, numbers); }
};

// The end of a row, in buffers of `capacity`. The lanes from `size` on read as `fill`.
template <class T, int Lanes>
struct LastPart {
  using V = Vector<T, Lanes>;
  static constexpr bool kIsWhole = false;
  int64_t at, size, capacity;

  JSPARSE_INLINE V Read(const T* x, V fill = V{}) const {
    if (at + Lanes <= capacity) {
      return LaneNumbers<V>() < static_cast<T>(size) ? Load<Lanes>(x + at) : fill;
    }
    T numbers[Lanes];
    for (int i = 0; i < Lanes; ++i) numbers[i] = i < size ? x[at + i] : fill[0];
    return Load<Lanes>(numbers);
  }
  JSPARSE_INLINE void Write(T* x, V numbers) const { StoreFirst(x + at, numbers, size); }
};

// One vector of heads, in each entry of a row.
template <class T, int Lanes>
struct AcrossHeads {
  using V = Vector<T, Lanes>;
  int64_t first, stop, heads;

  template <class Step>
  JSPARSE_INLINE void ForEach(const Step& step) const {
    for (int64_t at = first; at < stop; at += heads) step(WholePart<T, Lanes>{at});
  }

  template <class Combine>
  JSPARSE_INLINE V OverRow(V partial, const Combine&) const {
    return partial;
  }
};

// The one head of a row. A row that fits in a vector takes no branch that depends on its length.
template <class T, int Lanes>
struct AlongRow {
  using V = Vector<T, Lanes>;
  int64_t first, stop, capacity;

  template <class Step>
  JSPARSE_INLINE void ForEach(const Step& step) const {
    int64_t at = first;
    for (; at + Lanes < stop; at += Lanes) step(WholePart<T, Lanes>{at});
    step(LastPart<T, Lanes>{at, stop - at, capacity});
  }

  template <class Combine>
  JSPARSE_INLINE V OverRow(V partial, const Combine& combine) const {
    return Reduce(partial, combine);
  }
};

// Calls body(group) on groups that cover the rows [begin, end). Two groups may share some heads.
template <class T, class Body>
JSPARSE_INLINE void ForEachGroup(const SoftmaxJob& job, int64_t begin, int64_t end,
                                 const Body& body) {
  constexpr int kMostLanes = kLanes<T> < 8 ? kLanes<T> : 8;  // Totals take twice the room.
  const Rows rows = job.rows;
  const int64_t heads = job.heads;
  WithLanes<kMostLanes>(heads, [&](auto lanes) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t first = rows.Start(row), stop = rows.Start(row + 1);
      if (first >= stop) continue;
      if constexpr (lanes == 1) {
        body(AlongRow<T, kLanes<T>>{first, stop, rows.capacity});
      } else {
        for (int64_t head = 0; head < heads; head += lanes) {
          const int64_t at = first * heads + Min(head, heads - lanes);
          body(AcrossHeads<T, lanes>{at, stop * heads, heads});
        }
      }
    }
  });
}

// The sum over a row of term(part), which is added up in doubles.
template <class T, class Group, class Term>
JSPARSE_INLINE auto TotalOf(const Group& group, const Term& term) {
  using V = typename Group::V;
  Vector<double, kLanesOf<V>> total = {};
  group.ForEach([&](auto part) __attribute__((always_inline)) {
    total += Convert<double>(term(part));
  });
  return group.OverRow(Convert<T>(total), [](V a, V b) { return a + b; });
}

template <class T>
void SoftmaxOfHeads(const SoftmaxJob& job, int64_t begin, int64_t end) {
  const T* x = static_cast<const T*>(job.x);
  T* out = static_cast<T*>(job.out);
  ForEachGroup<T>(job, begin, end, [=](const auto group) __attribute__((always_inline)) {
    using V = typename decltype(group)::V;
    const V hidden = V{} - static_cast<T>(__builtin_inf());
    const auto larger = [](V a, V b) { return a < b ? b : a; };
    // A finite peak turns a row of nothing but -inf into zeros, and not NaN.
    V peak = V{} - static_cast<T>(sizeof(T) == sizeof(float) ? __FLT_MAX__ : __DBL_MAX__);
    group.ForEach([&](auto part) { peak = larger(peak, part.Read(x, hidden)); });
    peak = group.OverRow(peak, larger);
    V last_terms = {};
    V total = TotalOf<T>(group, [&](auto part) __attribute__((always_inline)) {
      const V terms = ExpOfNegative(part.Read(x, hidden) - peak);
      // Past the end of its row, `out` belongs to another task and must not be read back.
      part.kIsWhole ? part.Write(out, terms) : void(last_terms = terms);
      return terms;
    });
    total = total == 0 ? V{} + 1 : total;
    group.ForEach([&](auto part) __attribute__((always_inline)) {
      part.Write(out, (part.kIsWhole ? part.Read(out, hidden) : last_terms) / total);
    });
  });
}

template <class T>
void SoftmaxGradOfHeads(const SoftmaxJob& job, int64_t begin, int64_t end) {
  const T *y = static_cast<const T*>(job.x), *g = static_cast<const T*>(job.g);
  T* out = static_cast<T*>(job.out);
  ForEachGroup<T>(job, begin, end, [=](const auto group) __attribute__((always_inline)) {
    using V = typename decltype(group)::V;
    const V dot = TotalOf<T>(group, [&](auto part) { return part.Read(y) * part.Read(g); });
    group.ForEach([&](auto part) { part.Write(out, part.Read(y) * (part.Read(g) - dot)); });
  });
}

}  // namespace jsparse::JSPARSE_ISA
