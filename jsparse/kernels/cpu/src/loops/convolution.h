// Convolution over live pairs only. For a block of outputs and one tap, the pairs are listed, and
// then multiplied as a small GEMM whose rows are gathered, with the sums held in registers.
#pragma once

#include "../loops.h"
#include "panel.h"

namespace jsparse::JSPARSE_ISA {

constexpr int kTileVectors = kRegisterBytes == 16 ? 3 : 4;
constexpr int kTileSums = kRegisterBytes == 64 ? 24 : 12;

// For each mask of 8 lanes, the numbers of those that are set.
struct SetLanes {
  uint8_t of[256][8] = {};

  constexpr SetLanes() {
    for (int mask = 0; mask < 256; ++mask) {
      for (int lane = 0, found = 0; lane < 8; ++lane) {
        if (mask >> lane & 1) of[mask][found++] = lane;
      }
    }
  }
};

struct Pairs {
  int32_t input[kBlock + 16], output[kBlock + 16];
  int64_t count;

  JSPARSE_INLINE void List(const Convolution& job, int64_t tap, int64_t begin, int64_t end) {
    const int32_t* sources = job.sources + tap * job.n_outputs;
    int64_t found = 0, row = begin;
#ifdef __AVX512F__
    for (; row + 16 <= end; row += 16) {
      const __m512i from = _mm512_loadu_si512(sources + row);
      const __m512i rows = BitCast<__m512i>(LaneNumbers<Vector<int32_t, 16>>() + int32_t(row));
      const __mmask16 live = _mm512_cmplt_epu32_mask(from, _mm512_set1_epi32(job.n_inputs));
      _mm512_storeu_si512(input + found, _mm512_maskz_compress_epi32(live, from));
      _mm512_storeu_si512(output + found, _mm512_maskz_compress_epi32(live, rows));
      found += __builtin_popcount(live);
    }
#elif defined(__AVX2__)
    static constexpr SetLanes kSetLanes;
    using Words = Vector<int32_t, 8>;
    for (const int32_t extent = job.n_inputs; row + 8 <= end; row += 8) {
      const Words from = LoadRaw<8>(sources + row);
      const int live = _mm256_movemask_ps(BitCast<__m256>(~from & (from < extent)));
      const __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadu_si64(kSetLanes.of[live]));
      Store(input + found, _mm256_permutevar8x32_epi32(BitCast<__m256i>(from), lanes));
      Store(output + found, BitCast<Words>(lanes) + int32_t(row));
      found += __builtin_popcount(live);
    }
#endif
    for (; row < end; ++row) {
      input[found] = sources[row];
      output[found] = static_cast<int32_t>(row);
      found += InRange(sources[row], job.n_inputs);
    }
    count = found;
  }
};

// to(r)[0:columns] += the sum over `depth` of scalar(r, d) * row(d)[0:columns], for Rows rows.
template <class T, int Lanes, int Vectors, int Rows, class To, class Scalar, class Row>
JSPARSE_INLINE void AddTile(int64_t depth, int64_t columns, To to, Scalar scalar, Row row) {
  const auto place = [=](int v) { return v == Vectors - 1 ? columns - Lanes : int64_t{v} * Lanes; };
  Vector<T, Lanes> sums[Rows][Vectors] = {};
#pragma GCC unroll 4
  for (int64_t d = 0; d < depth; ++d) {
    // The tile's shorter side is held, which leaves one register to go along the other.
    if constexpr (Rows < Vectors) {
      T scalars[Rows];
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) scalars[r] = scalar(r, d);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        const auto factor = Load<Lanes>(row(d) + place(v));
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r) sums[r][v] += scalars[r] * factor;
      }
    } else {
      Vector<T, Lanes> factors[Vectors];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) factors[v] = Load<Lanes>(row(d) + place(v));
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) sums[r][v] += scalar(r, d) * factors[v];
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    T* const own = to(r);
    // All of a row is read before any is written, as its last vector may overlap another.
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) sums[r][v] += Load<Lanes>(own + place(v));
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) Store(own + place(v), sums[r][v]);
  }
}

// Calls body(rows, first) on tiles that cover `count` rows, with `rows` a compile-time constant.
template <int Rows, class Body>
JSPARSE_INLINE void ForEachTile(int64_t first, int64_t count, const Body& body) {
  for (; first + Rows <= count; first += Rows) body(std::integral_constant<int, Rows>(), first);
  if constexpr (Rows > 1) ForEachTile<Rows % 3 ? Rows / 2 : Rows / 3 * 2>(first, count, body);
}

template <int Vectors>
constexpr int kTileRows = kTileSums / Vectors < 8 ? kTileSums / Vectors : 8;

// `x`, `weight` and `out` point at the group's first input channel and the panel's first column.
template <class T, int Lanes, int Vectors>
void ConvolvePanel(const Convolution& job, const Pairs& pairs, const T* x, const T* weight, T* out,
                   int64_t columns, bool prefetches) {
  const int64_t n_in = job.groups * job.group_in, n_out = job.groups * job.group_out;
  ForEachTile<kTileRows<Vectors>>(0, pairs.count, [&](auto rows, int64_t first) {
    const T* from[rows];
    for (int r = 0; r < rows; ++r) from[r] = x + pairs.input[first + r] * n_in;
    const int64_t fetch_until = prefetches ? Min(first + 2 * rows, pairs.count) : 0;
    for (int64_t next = first + rows; next < fetch_until; ++next) {
      PrefetchBytes(reinterpret_cast<uintptr_t>(x + pairs.input[next] * n_in),
                    job.depth * sizeof(T));
    }
    AddTile<T, Lanes, Vectors, rows>(
        job.depth, columns, [&](int r) { return out + pairs.output[first + r] * n_out; },
        [&](int r, int64_t d) { return from[r][d]; }, [=](int64_t d) { return weight + d * n_out; });
  });
}

template <class T, int Lanes, int Vectors>
void CorrelatePanel(const Convolution& job, const Pairs& pairs, const T* x, const T* g, T* out,
                    int64_t columns) {
  const int64_t n_in = job.groups * job.group_in, n_out = job.groups * job.group_out;
  const T *inputs[kPairsInCache], *cotangents[kPairsInCache];
  for (int64_t pair = 0; pair < pairs.count; pair += kPairsInCache) {
    const int64_t depth = Min(kPairsInCache, pairs.count - pair);
    for (int64_t d = 0; d < depth; ++d) {
      inputs[d] = x + pairs.input[pair + d] * n_in;
      cotangents[d] = g + pairs.output[pair + d] * n_out;
    }
    ForEachTile<kTileRows<Vectors>>(0, job.group_in, [&](auto rows, int64_t first) {
      AddTile<T, Lanes, Vectors, rows>(
          depth, columns, [=](int r) { return out + (first + r) * n_out; },
          [&](int r, int64_t d) { return inputs[d][first + r]; },
          [&](int64_t d) { return cotangents[d]; });
    });
  }
}

// With IsGradient, `other` is the cotangent and `out` one tap's weight gradient.
// Otherwise `other` is one tap's weight and `out` the output.
template <class T, bool IsGradient>
void MultiplyPairs(const Convolution& job, const Pairs& pairs, const T* other, T* out) {
  const T* x = static_cast<const T*>(job.x);
  for (int64_t group = 0; group < job.groups; ++group) {
    ForEachPanel<T, kTileVectors>(job.group_out, [&](auto lanes, auto vectors, int64_t column,
                                                     int64_t columns) {
      const int64_t first = group * job.group_out + column;
      if constexpr (IsGradient) {
        CorrelatePanel<T, lanes, vectors>(job, pairs, x + group * job.group_in, other + first,
                                          out + first, columns);
      } else {
        ConvolvePanel<T, lanes, vectors>(job, pairs, x + group * job.group_in, other + first,
                                         out + first, columns, column == 0);
      }
    });
  }
}

template <class T, bool IsGradient>
void AddTaps(const Convolution& job, int64_t begin, int64_t end, int64_t first_tap,
             int64_t tap_end) {
  const int64_t tap_size = job.group_in * job.groups * job.group_out;
  // The middle tap is the fullest, so it brings the block's rows into the cache in order.
  const int64_t count = tap_end - first_tap;
  const auto tap_at = [=](int64_t turn) { return first_tap + (turn + count / 2) % count; };
  Pairs pairs;
  for (int64_t turn = 0; turn < count; ++turn) {
    const int64_t tap = tap_at(turn);
    pairs.List(job, tap, begin, end);
    // The table is more short streams than the processor follows by itself.
    const int32_t* next = job.sources + tap_at(turn + 1) * job.n_outputs + begin;
    PrefetchBytes(reinterpret_cast<uintptr_t>(next), (end - begin) * sizeof *next);
    if (pairs.count == 0) continue;
    const T* other = static_cast<const T*>(job.other) + (IsGradient ? 0 : tap * tap_size);
    T* out = static_cast<T*>(job.out) + (IsGradient ? tap * tap_size : 0);
    MultiplyPairs<T, IsGradient>(job, pairs, other, out);
  }
}

}  // namespace jsparse::JSPARSE_ISA
