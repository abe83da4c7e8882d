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

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(std::declval<V>()[0]);

template <class V>
JSPARSE_INLINE V LaneNumbers() {
  V numbers = {};
  for (int i = 0; i < kLanesOf<V>; ++i) numbers[i] = i;
  return numbers;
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

// from[index[i]] for each lane. An index out of range reads some other of the `size` > 0 elements.
template <int Lanes, class T>
JSPARSE_INLINE Vector<Accumulator<T>, Lanes> Gather(const T* from, int64_t size,
                                                    const int32_t* index) {
  using Indices = Vector<uint32_t, Lanes>;
  const Indices given = BitCast<Indices>(LoadRaw<Lanes>(index));
  const Indices last = Indices{} + static_cast<uint32_t>(size - 1);
  const Indices safe = given < last ? given : last;
#ifdef __AVX512F__
  if constexpr (std::is_same_v<T, float> && Lanes == 16) {
    const __m512i places = BitCast<__m512i>(safe);
    return BitCast<Vector<float, 16>>(_mm512_mask_i32gather_ps(__m512{}, -1, places, from, 4));
  }
#endif
  T gathered[Lanes];
#pragma GCC unroll 16
  for (int i = 0; i < Lanes; ++i) gathered[i] = from[safe[i]];
  return Load<Lanes>(gathered);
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

template <int Parity>
struct EveryOther {
  static constexpr int Lane(int i) { return 2 * i + Parity; }
};

// The sums of neighbouring lanes of a, then those of b.
template <class V>
JSPARSE_INLINE V AddPairs(V a, V b) {
  constexpr auto lanes = std::make_integer_sequence<int, kLanesOf<V>>();
  return Shuffle<EveryOther<0>>(a, b, lanes) + Shuffle<EveryOther<1>>(a, b, lanes);
}

// Lane i of the result is the sum of all lanes of term(i).
template <int Count, int First = 0, class Term>
JSPARSE_INLINE auto SumEach(const Term& term) {
  if constexpr (Count == 1) {
    return term(First);
  } else {
    const auto low = SumEach<Count / 2, First>(term);
    return AddPairs(low, SumEach<Count / 2, First + Count / 2>(term));
  }
}

// Calls body(lanes) with the longest vector that fits in `width`, as a compile-time constant.
template <int Lanes, class Body>
JSPARSE_INLINE void WithLanes(int64_t width, const Body& body) {
  if constexpr (Lanes > 1) {
    if (width < Lanes) return WithLanes<Lanes / 2>(width, body);
  }
  body(std::integral_constant<int, Lanes>());
}

template <int Most, class Body>
JSPARSE_INLINE void WithCount(int64_t count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return WithCount<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>());
}

// Cuts `width` columns into even panels of at most MostVectors vectors, and calls
// body(lanes, vectors, first column, columns) on each. Panels never overlap.
template <class T, int MostVectors, class Body>
JSPARSE_INLINE void ForEachPanel(int64_t width, const Body& body) {
  WithLanes<kLanes<T>>(width, [&](auto lanes) {
    constexpr int kMost = lanes == kLanes<T> ? MostVectors : 2;
    const int64_t vectors = (width + lanes - 1) / lanes, panels = (vectors + kMost - 1) / kMost;
    for (int64_t panel = 0; panel < panels; ++panel) {
      const int64_t first = vectors * panel / panels, stop = vectors * (panel + 1) / panels;
      WithCount<kMost>(stop - first, [&](auto count) {
        body(lanes, count, first * lanes, Min(stop * lanes, width) - first * lanes);
      });
    }
  });
}

// Dense operands past this size miss the second-level cache often enough to prefetch.
constexpr int64_t kPrefetchAboveBytes = 1 << 20;

// `row` may be out of range: a prefetch never faults.
template <class T>
JSPARSE_INLINE void PrefetchRow(const T* base, int64_t row, int64_t stride, int64_t width) {
  const uintptr_t start =
      reinterpret_cast<uintptr_t>(base) + static_cast<uintptr_t>(row) * stride * sizeof(T);
  for (uintptr_t byte = 0; byte < width * sizeof(T); byte += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + byte));
  }
}

}  // namespace jsparse::JSPARSE_ISA
