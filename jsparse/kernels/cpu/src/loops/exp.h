// The exponential of numbers that are at most 0, as softmax has them.
#pragma once

#include <initializer_list>

#include "simd.h"

namespace jsparse::JSPARSE_ISA {

// Within 2 units in the last place. NaN stays NaN, and what would be denormal is 0.
template <class V>
JSPARSE_INLINE V ExpOfNegative(V x) {
  if constexpr (sizeof(x[0]) == sizeof(double)) {
    for (int i = 0; i < kLanesOf<V>; ++i) x[i] = __builtin_exp(x[i]);
    return x;
  } else {
    using Words = Vector<uint32_t, kLanesOf<V>>;
    // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n, and leaves it in the low bits.
    constexpr float kRound = 0x1.8p23f, kLn2High = 0x1.62e4p-1f, kLn2Low = 0x1.7f7d1cp-20f;
    const V rounded = x * 0x1.715476p0f + kRound;
    const V n = rounded - kRound;
    const V r = (x - n * kLn2High) - n * kLn2Low;
    V series = r * (1.f / 5040) + 1.f / 720;
    for (const float coefficient : {1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1.f, 1.f}) {
      series = series * r + coefficient;
    }
    const V power = BitCast<V>((BitCast<Words>(rounded) + 127) << 23);
    return x < -87.f ? V{} : series * power;
  }
}

}  // namespace jsparse::JSPARSE_ISA
