// Element types that kernels compute on.
#pragma once

#include <cstdint>
#include <type_traits>

namespace jsparse {

// The floating types come first: they index the tables in loops.h.
enum class Dtype { kF32, kF64, kBF16, kF16, kI32, kOther };
constexpr int kFloatTypes = 4;

struct BFloat16 {
  uint16_t bits;
};
struct Float16 {
  uint16_t bits;
};

template <class T>
using Accumulator = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
constexpr Dtype DtypeOf() {
  if (std::is_same_v<T, float>) return Dtype::kF32;
  if (std::is_same_v<T, double>) return Dtype::kF64;
  if (std::is_same_v<T, BFloat16>) return Dtype::kBF16;
  if (std::is_same_v<T, Float16>) return Dtype::kF16;
  if (std::is_same_v<T, int32_t>) return Dtype::kI32;
  return Dtype::kOther;
}

}  // namespace jsparse
