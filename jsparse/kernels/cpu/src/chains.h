// A chain is a sum that takes its terms one after another. Equal terms round the same way each
// time, so its error grows in step with its length: longer sums are cut, and combined in double.
//
// Loops that are compiled per instruction set include this, so the rule of rows.h holds here too.
#pragma once

#include "rows.h"

namespace jsparse {

// A chain of this many floats of one sign is within 6e-6 of its sum.
constexpr int64_t kChain = 256;

// Returns sum_of(begin, end), which is asked for at most `Most` items at a time. It gives a T, or a
// vector or struct of them.
template <class T, int64_t Most = kChain, class SumOf>
JSPARSE_INLINE auto SumInChains(int64_t begin, int64_t end, const SumOf& sum_of) {
  if (__builtin_expect(end - begin <= Most, 1)) return sum_of(begin, end);
  decltype(sum_of(begin, end)) sum;
  constexpr int kSize = sizeof sum / sizeof(T);
  T numbers[kSize];
  double totals[kSize] = {};
  for (; begin < end; begin += Most) {
    sum = sum_of(begin, Min(begin + Most, end));
    __builtin_memcpy(numbers, &sum, sizeof sum);
    for (int i = 0; i < kSize; ++i) totals[i] += numbers[i];
  }
  for (int i = 0; i < kSize; ++i) numbers[i] = static_cast<T>(totals[i]);
  __builtin_memcpy(&sum, numbers, sizeof sum);
  return sum;
}

}  // namespace jsparse
