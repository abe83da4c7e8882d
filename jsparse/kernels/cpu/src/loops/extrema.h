// Which entry of each group is the largest or the smallest. Numbers are compared as integer keys,
// so that a NaN needs no branch and the floating-point mode of a thread plays no part.
#pragma once

#include "../loops.h"
#include "softmax.h"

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

// The first best of `length` numbers, of which there is at least one. `readable` may be read.
template <class T>
JSPARSE_INLINE int64_t FirstBest(const Key<T>* bits, int64_t length, int64_t readable,
                                 Key<T> flip) {
  constexpr int Lanes = kRegisterBytes / sizeof(T);
  using V = Vector<Key<T>, Lanes>;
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
  const V top = Reduce(best, [](V a, V b) { return a > b ? a : b; });
  const V places = best == top ? found + lanes : V{} + kBestKey<T>;
  return Reduce(places, [](V a, V b) { return a < b ? a : b; })[0];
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
  const int64_t width = task.width;
  const auto* bits = static_cast<const Key<T>*>(task.x);
  for (int64_t run = begin; run < end; ++run) {
    const int64_t first = runs.Start(run), stop = runs.Start(run + 1);
    int32_t* winners = task.winners + run * width;
    if (width == 1 && first < stop) {
      const int64_t at = FirstBest<T>(bits + first, stop - first, task.entries - first, task.flip);
      *winners = static_cast<int32_t>(first + at);
      continue;
    }
    Key<T>* best = static_cast<Key<T>*>(scratch);
    StartWithNobody<T>(width, best, winners);
    for (int64_t entry = first; entry < stop; ++entry) Challenge<T>(task, entry, width, best, winners);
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
