// Which entry of each group is the largest or the smallest. Numbers are compared as integer keys,
// so that a NaN needs no branch and the floating-point mode of a thread plays no part.
#pragma once

#include "../loops.h"
#include "simd.h"

namespace jsparse::JSPARSE_ISA {

template <class T>
using Key = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
template <class T>
constexpr Key<T> kBestKey = sizeof(T) == 8 ? INT64_MAX : INT32_MAX;
template <class T>
constexpr Key<T> kWorstKey = -kBestKey<T> - 1;

// The better number has the larger key. `flip` is 0 to seek the largest, and -1 the smallest.
// A NaN is best either way, and a subnormal number counts as 0, as it does in XLA.
template <class T, class Bits>
JSPARSE_INLINE Bits KeyOf(Bits bits, Key<T> flip) {
  if constexpr (std::is_integral_v<T>) {
    return bits ^ flip;
  } else {
    constexpr Key<T> kLeastNormal = Key<T>{1} << (sizeof(T) == 8 ? 52 : 23);
    constexpr Key<T> kInfinity = kBestKey<T> - (kLeastNormal - 1);
    const Bits magnitude = bits & kBestKey<T>;
    const Bits size = magnitude < kLeastNormal ? Bits{} : magnitude;
    const Bits key = (bits ^ flip) < 0 ? -size : size;
    return magnitude > kInfinity ? Bits{} + kBestKey<T> : key;
  }
}

// Lane i of the result is the largest lane of vectors[i]. Reducing many vectors together takes few
// shuffles for each, and spares a short run the wait for one after another.
template <int Count, class V>
JSPARSE_INLINE V LargestOfEach(const V* vectors) {
  if constexpr (Count == 1) {
    return *vectors;
  } else {
    constexpr int kAll = kLanesOf<V>;
    constexpr auto lanes = std::make_integer_sequence<int, kAll>();
    const V a = LargestOfEach<Count / 2>(vectors), b = LargestOfEach<Count / 2>(vectors + Count / 2);
    const V even = Shuffle<EveryOther<kAll, kAll, 1, 0>>(a, b, lanes);
    const V odd = Shuffle<EveryOther<kAll, kAll, 1, 1>>(a, b, lanes);
    return even > odd ? even : odd;
  }
}

// For each lane, the best key among the `length` numbers and where it first is. `readable` may be
// read. A lane that sees no number has the worst key, and a place behind all of them.
template <class T, class V>
JSPARSE_INLINE void BestOfLanes(const Key<T>* bits, int64_t length, int64_t readable, Key<T> flip,
                                V& best_keys, V& places) {
  constexpr int Lanes = kLanesOf<V>;
  const V lanes = LaneNumbers<V>(), worst = V{} + kWorstKey<T>;
  V best = worst, found = {};
  for (int64_t i = 0; i < length; i += Lanes) {
    V loaded;
    if (__builtin_expect(i + Lanes <= readable, 1)) {
      loaded = LoadRaw<Lanes>(bits + i);
    } else {
      Key<T> last[Lanes] = {};
      __builtin_memcpy(last, bits + i, (readable - i) * sizeof(T));
      loaded = LoadRaw<Lanes>(last);
    }
    const V keys = lanes < static_cast<Key<T>>(length - i) ? KeyOf<T>(loaded, flip) : worst;
    found = keys > best ? V{} + static_cast<Key<T>>(i) : found;
    best = keys > best ? keys : best;
  }
  best_keys = best, places = found + lanes;
}

// With one number for each entry, as many runs are taken together as a vector has lanes.
template <class T>
void NarrowRunWinners(const Extrema task, const Rows runs, int64_t begin, int64_t end) {
  constexpr int Lanes = kRegisterBytes / sizeof(T);
  using V = Vector<Key<T>, Lanes>;
  const auto* bits = static_cast<const Key<T>*>(task.x);
  for (; begin < end; begin += Lanes) {
    V best[Lanes], places[Lanes];
    int64_t starts[Lanes + 1];
    for (int i = 0; i <= Lanes; ++i) starts[i] = runs.Start(Min(begin + i, end));
    for (int i = 0; i < Lanes; ++i) {
      BestOfLanes<T>(bits + starts[i], starts[i + 1] - starts[i], task.entries - starts[i],
                     task.flip, best[i], places[i]);
    }
    const V tops = LargestOfEach<Lanes>(best);
    for (int i = 0; i < Lanes; ++i) places[i] = best[i] == tops[i] ? ~places[i] : V{} + kWorstKey<T>;
    const V firsts = ~LargestOfEach<Lanes>(places);
    for (int i = 0; i < Min(Lanes, end - begin); ++i) {
      const bool is_empty = starts[i] >= starts[i + 1];
      task.winners[begin + i] = is_empty ? -1 : static_cast<int32_t>(starts[i] + firsts[i]);
    }
  }
}

// An entry takes each column in which it beats the winner so far, or in which there is none.
template <class T, class Width>
JSPARSE_INLINE void Challenge(const Extrema& task, int64_t entry, Width width,
                              Key<T>* __restrict best, int32_t* __restrict winners) {
  const Key<T>* bits = static_cast<const Key<T>*>(task.x) + entry * width;
  const Key<T> flip = task.flip;
  for (int64_t j = 0; j < width; ++j) {
    const Key<T> key = KeyOf<T>(bits[j], flip);
    const int32_t wins = -((key > best[j]) | (winners[j] < 0));
    winners[j] = (static_cast<int32_t>(entry) & wins) | (winners[j] & ~wins);
    best[j] = key > best[j] ? key : best[j];
  }
}

template <class T>
JSPARSE_INLINE void StartWithNobody(int64_t size, Key<T>* best, int32_t* winners) {
  for (int64_t i = 0; i < size; ++i) best[i] = kWorstKey<T>, winners[i] = -1;
}

template <class T>
void RunWinners(const Extrema& task, const Rows& runs, int64_t begin, int64_t end, void* scratch) {
  if (task.width == 1) return NarrowRunWinners<T>(task, runs, begin, end);
  Key<T>* best = static_cast<Key<T>*>(scratch);
  for (int64_t run = begin; run < end; ++run) {
    int32_t* winners = task.winners + run * task.width;
    StartWithNobody<T>(task.width, best, winners);
    for (int64_t entry = runs.Start(run), stop = runs.Start(run + 1); entry < stop; ++entry) {
      Challenge<T>(task, entry, task.width, best, winners);
    }
  }
}

template <class T>
void SlotWinners(const Extrema& task, const int32_t* slots, int64_t begin, int64_t end,
                 void* scratch) {
  Key<T>* best = static_cast<Key<T>*>(scratch);
  int32_t* winners = task.winners + begin * task.width;
  StartWithNobody<T>((end - begin) * task.width, best, winners);
  const auto challenge_all = [&](auto width) __attribute__((always_inline)) {
    for (int64_t entry = 0; entry < task.entries; ++entry) {
      const int64_t place = slots[entry] - begin;
      if (uint64_t(place) >= uint64_t(end - begin)) continue;
      Challenge<T>(task, entry, width, best + place * width, winners + place * width);
    }
  };
  task.width == 1 ? challenge_all(std::integral_constant<int, 1>()) : challenge_all(task.width);
}

}  // namespace jsparse::JSPARSE_ISA
