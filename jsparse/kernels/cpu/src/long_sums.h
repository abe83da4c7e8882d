// Keeps chains short where sums are added up in memory, without slowing the loops that add.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "chains.h"

namespace jsparse {

// Watches over `places` rows of `width` sums. A place that has taken a chain's worth of terms is
// set aside in doubles and starts again from 0. Only such places take up more than a count.
template <class T>
class LongSums {
 public:
  LongSums(T* sums, int64_t places, int64_t width) : sums_(sums), width_(width), counts_(places) {}

  void Reserve(int64_t long_places) { totals_.reserve(long_places * width_); }

  // Notes that a place has just taken `terms` more terms.
  JSPARSE_INLINE void Count(int64_t place, int64_t terms) {
    terms += static_cast<int64_t>(counts_[place]);
    counts_[place] = static_cast<Terms>(terms);
    if (__builtin_expect(terms >= kChain, 0)) SetAside(place);
  }

  // Out of line, it leaves the registers to the loop that counts.
  __attribute__((noinline)) void SetAside(int64_t place) {
    if (slots_.empty()) slots_.resize(counts_.size());
    if (slots_[place] == 0) {
      long_places_.push_back(place);
      totals_.resize(totals_.size() + width_);
      slots_[place] = static_cast<uint32_t>(long_places_.size());
    }
    double* totals = TotalsOf(place);
    T* sums = sums_ + place * width_;
    for (int64_t i = 0; i < width_; ++i) totals[i] += std::exchange(sums[i], T{0});
    counts_[place] = Terms{};
  }

  // Gives back what was set aside.
  void Finish() {
    for (const int64_t place : long_places_) {
      const double* totals = TotalsOf(place);
      T* sums = sums_ + place * width_;
      for (int64_t i = 0; i < width_; ++i) sums[i] = static_cast<T>(totals[i] + sums[i]);
    }
  }

 private:
  // Unlike a plain byte, it aliases nothing.
  enum class Terms : uint8_t {};
  static_assert(kChain <= 256);

  double* TotalsOf(int64_t place) { return totals_.data() + (slots_[place] - 1) * width_; }

  T* sums_;
  int64_t width_;
  std::vector<Terms> counts_;
  std::vector<uint32_t> slots_;  // Where each place is among `long_places_`, counting from 1.
  std::vector<int64_t> long_places_;
  std::vector<double> totals_;
};

// What a term counts for if it is itself the sum of a chain, since the two errors add up.
constexpr int64_t kPartialSum = 2;

}  // namespace jsparse
