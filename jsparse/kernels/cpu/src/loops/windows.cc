// Pooling and depthwise convolution. A panel of a row stays in registers over all its live taps.
// Compiled once per instruction set, with JSPARSE_ISA naming the namespace.
#include "../chains.h"
#include "live_taps.h"

namespace jsparse::JSPARSE_ISA {
namespace {

constexpr int64_t kAhead = 12;  // How many live taps ahead to fetch rows.
static_assert(kAhead <= kListSlack);

// What comparing two vectors of T gives.
template <class T, int Lanes>
using Integers = decltype(Vector<T, Lanes>{} < Vector<T, Lanes>{});

enum class Term { kMean, kScaled, kWeighted, kWonAtRow, kWonAtSource };

template <Term kTerm>
struct Sums {
  static constexpr int kMostVectors = kPanelVectors;

  template <class T, int Lanes, int Vectors>
  static void OfPanel(const WindowJob job, const LiveTaps live, int64_t column, int64_t columns) {
    using V = Vector<T, Lanes>;
    using Taps = Integers<T, Lanes>;
    struct Row {
      V vectors[Vectors];
    };
    const Panel<const T, Lanes, Vectors> x(job.x, job.width, column, columns);
    const Panel<const T, Lanes, Vectors> weights(job.other, job.width, column, columns);
    const Panel<const uint16_t, Lanes, Vectors> winners(job.winners, job.width, column, columns);
    const Panel<T, Lanes, Vectors> out(job.out, job.width, column, columns);
    for (int64_t i = 0; i < live.n_rows; ++i) {
      const int64_t row = live.first_row + i, begin = live.offsets[i], end = live.offsets[i + 1];
      const auto sum_of = [&](int64_t at, int64_t stop) __attribute__((always_inline)) {
        Row sums = {};
        for (; at < stop; ++at) {
          const int32_t source = live.sources[at], tap = live.taps[at];
          x.Prefetch(live.sources[at + kAhead]);
          if constexpr (kTerm == Term::kWonAtSource) winners.Prefetch(live.sources[at + kAhead]);
#pragma GCC unroll 8
          for (int v = 0; v < Vectors; ++v) {
            const V term = Load<Lanes>(x.At(source, v));
            if constexpr (kTerm == Term::kMean) {
              sums.vectors[v] += term;
            } else if constexpr (kTerm == Term::kScaled) {
              sums.vectors[v] += term * static_cast<const T*>(job.other)[source];
            } else if constexpr (kTerm == Term::kWeighted) {
              sums.vectors[v] += term * Load<Lanes>(weights.At(tap, v));
            } else {
              const auto won = LoadRaw<Lanes>(winners.At(kTerm == Term::kWonAtRow ? row : source, v));
              sums.vectors[v] += __builtin_convertvector(Widen<Lanes>(won), Taps) == tap ? term : V{};
            }
          }
        }
        return sums;
      };
      const Row sums = SumInChains<T>(begin, end, sum_of);
      const T divisor = static_cast<T>(job.divisor ? job.divisor : Max(end - begin, 1));
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        Store(out.At(row, v), kTerm == Term::kMean ? sums.vectors[v] / divisor : sums.vectors[v]);
      }
    }
  }
};

// The first of equal values wins, as does the first NaN. An empty row gives 0, and the winner -1.
template <bool kWithWinners>
struct Maxima {
  static constexpr int kMostVectors = kWithWinners ? kPanelVectors / 2 : kPanelVectors;

  template <class T, int Lanes, int Vectors>
  static void OfPanel(const WindowJob job, const LiveTaps live, int64_t column, int64_t columns) {
    using V = Vector<T, Lanes>;
    using Taps = Integers<T, Lanes>;
    const Panel<const T, Lanes, Vectors> x(job.x, job.width, column, columns);
    const Panel<T, Lanes, Vectors> out(job.out, job.width, column, columns);
    const Panel<int16_t, Lanes, Vectors> winners(job.winners, job.width, column, columns);
    for (int64_t i = 0; i < live.n_rows; ++i) {
      const int64_t row = live.first_row + i, begin = live.offsets[i], end = live.offsets[i + 1];
      V best[Vectors];
      Taps found[Vectors];
      x.Prefetch(live.sources[begin + kAhead]);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        best[v] = begin < end ? Load<Lanes>(x.At(live.sources[begin], v)) : V{};
        found[v] = Taps{} + (begin < end ? live.taps[begin] : -1);
      }
      for (int64_t at = begin + 1; at < end; ++at) {
        x.Prefetch(live.sources[at + kAhead]);
        const Taps tap = Taps{} + live.taps[at];
#pragma GCC unroll 8
        for (int v = 0; v < Vectors; ++v) {
          const V value = Load<Lanes>(x.At(live.sources[at], v));
          const Taps stays = (value <= best[v]) | (best[v] != best[v]);
          best[v] = stays ? best[v] : value;
          found[v] = stays ? found[v] : tap;
        }
      }
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        Store(out.At(row, v), best[v]);
        if constexpr (kWithWinners) {
          Store(winners.At(row, v), __builtin_convertvector(found[v], Vector<int16_t, Lanes>));
        }
      }
    }
  }
};

// Here it is the cotangent that stays in registers. The sums of all taps stay in the first cache.
struct Products {
  static constexpr int kMostVectors = kPanelVectors;

  template <class T, int Lanes, int Vectors>
  static void OfPanel(const WindowJob job, const LiveTaps live, int64_t column, int64_t columns) {
    using V = Vector<T, Lanes>;
    const Panel<const T, Lanes, Vectors> x(job.x, job.width, column, columns);
    const Panel<const T, Lanes, Vectors> g(job.other, job.width, column, columns);
    const Panel<T, Lanes, Vectors> out(job.out, job.width, column, columns);
    for (int64_t i = 0; i < live.n_rows; ++i) {
      V factors[Vectors];
      g.Prefetch(live.first_row + i + 4);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) factors[v] = Load<Lanes>(g.At(live.first_row + i, v));
      for (int64_t at = live.offsets[i], end = live.offsets[i + 1]; at < end; ++at) {
        const int32_t source = live.sources[at], tap = live.taps[at];
        x.Prefetch(live.sources[at + kAhead]);
        const auto sum = [&](int v) __attribute__((always_inline)) {
          return Load<Lanes>(out.At(tap, v)) + Load<Lanes>(x.At(source, v)) * factors[v];
        };
        const V last = sum(Vectors - 1);  // It is read first, as it may overlap another vector.
#pragma GCC unroll 8
        for (int v = 0; v < Vectors - 1; ++v) Store(out.At(tap, v), sum(v));
        Store(out.At(tap, Vectors - 1), last);
      }
    }
  }
};

template <class T, class Loop>
void InPanels(const WindowJob& job, const LiveTaps& live) {
  ForEachPanel<T, Loop::kMostVectors>(job.width, [&](auto lanes, auto vectors, int64_t column,
                                                     int64_t columns) {
    Loop::template OfPanel<T, lanes, vectors>(job, live, column, columns);
  });
}

template <class T>
constexpr TypedWindowLoops kOfType = {
    InPanels<T, Maxima<false>>,
    InPanels<T, Maxima<true>>,
    InPanels<T, Sums<Term::kMean>>,
    InPanels<T, Sums<Term::kScaled>>,
    InPanels<T, Sums<Term::kWeighted>>,
    InPanels<T, Sums<Term::kWonAtRow>>,
    InPanels<T, Sums<Term::kWonAtSource>>,
    InPanels<T, Products>,
};

}  // namespace

extern const WindowLoops kWindowLoops = {ListLiveTaps, {kOfType<float>, kOfType<double>}};

}  // namespace jsparse::JSPARSE_ISA
