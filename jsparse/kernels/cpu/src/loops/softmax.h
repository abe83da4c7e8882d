// Attention's softmax of each row, in place, on a scratch that may be read a vector past its end.
#pragma once

#include "../chains.h"
#include "exp.h"

namespace jsparse::JSPARSE_ISA {

template <int Distance>
struct Across {
  static constexpr int Lane(int i) { return i ^ Distance; }
};

// Every lane of the result is all lanes of x, combined.
template <int Distance = 1, class V, class Combine>
JSPARSE_INLINE V Reduce(V x, const Combine& combine) {
  if constexpr (Distance >= kLanesOf<V>) {
    return x;
  } else {
    const V other = Shuffle<Across<Distance>>(x, x, std::make_integer_sequence<int, kLanesOf<V>>());
    return Reduce<2 * Distance>(combine(x, other), combine);
  }
}

// A row of nothing but -inf gives zeros. `statistics`, unless null, gets each row's largest score
// and sum of exponentials.
template <class T>
void SoftmaxRows(const int32_t* offsets, int64_t n_rows, void* scores, void* statistics) {
  constexpr int Lanes = kLanes<T>;
  using V = Vector<T, Lanes>;
  const V lanes = LaneNumbers<V>(), hidden = V{} - static_cast<T>(__builtin_inf());
  const V lowest = V{} - static_cast<T>(sizeof(T) == sizeof(float) ? __FLT_MAX__ : __DBL_MAX__);
  const auto larger = [](V a, V b) { return a > b ? a : b; };
  for (int64_t row = 0; row < n_rows; ++row) {
    T* x = static_cast<T*>(scores) + offsets[row];
    const int64_t length = offsets[row + 1] - offsets[row];
    const int64_t last = Max(length - 1, 0) / Lanes * Lanes;
    const auto in_row = lanes < static_cast<T>(length - last);
    const V tail = in_row ? Load<Lanes>(x + last) : hidden;

    V peak = larger(tail, lowest);
    for (int64_t i = 0; i < last; i += Lanes) peak = larger(Load<Lanes>(x + i), peak);
    peak = Reduce(peak, larger);
    const V tail_terms = ExpOfNegative(tail - peak);
    const auto exponentiate = [&](int64_t i, int64_t stop) __attribute__((always_inline)) {
      V sum = {};
      for (; i < stop; i += Lanes) {
        const V terms = ExpOfNegative(Load<Lanes>(x + i) - peak);
        Store(x + i, terms);
        sum += terms;
      }
      return sum;
    };
    V total = tail_terms + SumInChains<T, Lanes * kChain>(0, last, exponentiate);
    total = Reduce(total, [](V a, V b) { return a + b; });
    total = total == 0 ? V{} + 1 : total;
    const V inverse = 1 / total;
    for (int64_t i = 0; i < last; i += Lanes) Store(x + i, Load<Lanes>(x + i) * inverse);
    StoreFirst(x + last, tail_terms * inverse, length - last);
    if (T* out = static_cast<T*>(statistics)) out[2 * row] = peak[0], out[2 * row + 1] = total[0];
  }
}

}  // namespace jsparse::JSPARSE_ISA
