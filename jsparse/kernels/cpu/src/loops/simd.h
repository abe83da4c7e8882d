// Portable vectors of any power-of-two length, on the compiler's vector extensions.
//
// No loop needs masked loads: a row's last vector overlaps the one before it, and a row
// shorter than a register takes a shorter vector.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "../dtype.h"
#include "../rows.h"

namespace jsparse::JSPARSE_ISA {

#if defined(__AVX512F__)
constexpr int kRegisterBytes = 64;
#elif defined(__AVX2__)
constexpr int kRegisterBytes = 32;
#else
constexpr int kRegisterBytes = 16;
#endif

template <class T>
constexpr int kLanes = kRegisterBytes / sizeof(Accumulator<T>);

template <class T, int Lanes>
struct VectorType {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};
template <class T, int Lanes>
using Vector = typename VectorType<T, Lanes>::type;

template <class To, class From>
JSPARSE_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <int Lanes, class T>
JSPARSE_INLINE Vector<T, Lanes> LoadRaw(const T* from) {
  Vector<T, Lanes> vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class T, class V>
JSPARSE_INLINE void Store(T* to, V vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

template <int Lanes>
JSPARSE_INLINE Vector<uint32_t, Lanes> Widen(Vector<uint16_t, Lanes> bits) {
#ifdef __AVX512F__
  if constexpr (Lanes == 16) {
    return BitCast<Vector<uint32_t, 16>>(_mm512_maskz_cvtepu16_epi32(-1, BitCast<__m256i>(bits)));
  }
#endif
#ifdef __AVX2__
  if constexpr (Lanes == 8) {
    return BitCast<Vector<uint32_t, 8>>(_mm256_cvtepu16_epi32(BitCast<__m128i>(bits)));
  }
#endif
  return __builtin_convertvector(bits, Vector<uint32_t, Lanes>);
}

template <int Lanes>
JSPARSE_INLINE Vector<float, Lanes> FromFloat16(Vector<uint16_t, Lanes> bits) {
  using Floats = Vector<float, Lanes>;
  using Words = Vector<uint32_t, Lanes>;
#ifdef __AVX512F__
  if constexpr (Lanes == 16) {
    return BitCast<Floats>(_mm512_maskz_cvtph_ps(-1, BitCast<__m256i>(bits)));
  }
#endif
#ifdef __F16C__
  if constexpr (Lanes == 8) return BitCast<Floats>(_mm256_cvtph_ps(BitCast<__m128i>(bits)));
#endif
  // No step makes a float32 denormal, which XLA's threads would flush to zero.
  constexpr uint32_t kRebias = (127 - 15) << 23, kExponent = 31 << 23;
  const Words wide = Widen<Lanes>(bits);
  const Words magnitude = (wide & 0x7fff) << 13;
  const Words exponent = magnitude & kExponent;
  const Words subnormal =
      BitCast<Words>(BitCast<Floats>(magnitude + kRebias + (1 << 23)) - 0x1p-14f);
  const Words normal = exponent == kExponent ? magnitude + 2 * kRebias : magnitude + kRebias;
  return BitCast<Floats>((exponent == 0 ? subnormal : normal) | (wide & 0x8000) << 16);
}

// Reads `Lanes` elements as their accumulator type.
template <int Lanes, class T>
JSPARSE_INLINE Vector<Accumulator<T>, Lanes> Load(const T* from) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return BitCast<Vector<float, Lanes>>(Widen<Lanes>(LoadRaw<Lanes>(&from->bits)) << 16);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return FromFloat16<Lanes>(LoadRaw<Lanes>(&from->bits));
  } else {
    return LoadRaw<Lanes>(from);
  }
}

template <class T>
JSPARSE_INLINE Accumulator<T> LoadOne(const T* from) {
  if constexpr (std::is_floating_point_v<T>) {
    return *from;
  } else {
    return Load<1>(from)[0];
  }
}

// Reads from[index[i]] into lane i. The processors' gather instructions are slower.
template <int Lanes, class T>
JSPARSE_INLINE Vector<Accumulator<T>, Lanes> Gather(const T* from, const int32_t* index) {
  constexpr bool kLowFirst = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
  T gathered[Lanes];
#pragma GCC unroll 8
  for (int i = 0; i < Lanes; i += 2) {
    uint64_t pair;  // Loads are the bottleneck, so two indices share one.
    __builtin_memcpy(&pair, index + i, sizeof pair);
    asm("" : "+r"(pair));
    gathered[i + !kLowFirst] = from[static_cast<uint32_t>(pair)];
    gathered[i + kLowFirst] = from[pair >> 32];
  }
  return Load<Lanes>(gathered);
}

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(std::declval<V>()[0]);

template <class V>
JSPARSE_INLINE V LaneNumbers() {
  V numbers = {};
  for (int i = 0; i < kLanesOf<V>; ++i) numbers[i] = i;
  return numbers;
}

// Zeroes the lanes from `count` on, whatever they hold.
template <class V, class Count>
JSPARSE_INLINE V KeepFirst(V vector, Count count) {
  if constexpr (std::is_same_v<Count, std::integral_constant<int, kLanesOf<V>>>) return vector;
  return LaneNumbers<decltype(V{} < V{})>() < static_cast<int32_t>(count) ? vector : V{};
}

template <class V>
JSPARSE_INLINE auto SumLanes(V vector) {
  if constexpr (kLanesOf<V> == 2) {
    return vector[0] + vector[1];
  } else {
    struct Halves {
      Vector<std::decay_t<decltype(vector[0])>, kLanesOf<V> / 2> low, high;
    };
    return SumLanes(BitCast<Halves>(vector).low + BitCast<Halves>(vector).high);
  }
}

// Of a vector of 32-bit words.
template <class V>
JSPARSE_INLINE bool AnyTopBit(V words) {
#ifdef __AVX2__
  if constexpr (sizeof words == 32) return _mm256_movemask_ps(BitCast<__m256>(words));
#endif
  const auto pairs = BitCast<Vector<uint64_t, sizeof words / 8>>(words);
  uint64_t any = 0;
  for (unsigned i = 0; i < sizeof words / 8; ++i) any |= pairs[i];
  return any & 0x8000'0000'8000'0000;
}

template <class T, class V>
JSPARSE_INLINE void StoreFirst(T* to, V vector, int64_t count) {
  if (count >= kLanesOf<V>) return Store(to, vector);
#ifdef __AVX512F__
  if constexpr (std::is_same_v<V, Vector<float, 16>>) {
    return _mm512_mask_storeu_ps(to, (1u << count) - 1, BitCast<__m512>(vector));
  }
#endif
  for (int64_t i = 0; i < count; ++i) to[i] = vector[i];
}

// Whether all of `size` indices are in range. Asking once spares a loop a branch for each.
JSPARSE_INLINE bool AllInRange(const int32_t* index, int64_t size, int64_t extent) {
  uint32_t most = 0;
  for (int64_t i = 0; i < size; ++i) {
    most = static_cast<uint32_t>(index[i]) > most ? static_cast<uint32_t>(index[i]) : most;
  }
  return size <= 0 || InRange(static_cast<int32_t>(most), extent);
}

// Lane i of the result is lane Pick::Lane(i) of a followed by b.
template <class Pick, class V, int... I>
JSPARSE_INLINE V Shuffle(V a, V b, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::Lane(I)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pick::Lane(I)...});
#endif
}

// Every other unit of `Unit` lanes, taken within each group of `Group` lanes: a's, then b's.
template <int Lanes, int Group, int Unit, int Parity>
struct EveryOther {
  static constexpr int Lane(int i) {
    const int unit = 2 * (i % Group / Unit) + Parity, units = Group / Unit;
    return unit / units * Lanes + i / Group * Group + unit % units * Unit + i % Unit;
  }
};

// Lane i of the result is the sum of all lanes of term(i). Lanes are paired within 16 bytes first,
// where shuffles are cheap.
template <int Count, int First = 0, class Term>
JSPARSE_INLINE auto SumEach(const Term& term) {
  if constexpr (Count == 1) {
    return term(First);
  } else {
    const auto a = SumEach<Count / 2, First>(term);
    const auto b = SumEach<Count / 2, First + Count / 2>(term);
    constexpr int kAll = kLanesOf<decltype(a)>;
    constexpr int kNear = sizeof a < 16 ? kAll : 16 / sizeof a[0];
    constexpr int kGroup = Count <= kNear ? kNear : kAll, kUnit = Count <= kNear ? 1 : kNear;
    constexpr auto lanes = std::make_integer_sequence<int, kAll>();
    return Shuffle<EveryOther<kAll, kGroup, kUnit, 0>>(a, b, lanes) +
           Shuffle<EveryOther<kAll, kGroup, kUnit, 1>>(a, b, lanes);
  }
}

}  // namespace jsparse::JSPARSE_ISA
