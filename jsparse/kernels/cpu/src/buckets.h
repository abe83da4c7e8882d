// The first pass of a parallel radix sort, which leaves buckets that can be finished in cache.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "pool.h"
#include "rows.h"
#include "scratch.h"

namespace jsparse {

// Unsigned words by their leading digit. Each chunk of the input is split by itself, so that no
// write leaves the cache and no two threads write to one line.
template <class Word>
class Buckets {
 public:
  // pack(begin, end, words) gives those of `size` words. The digit leaves out the `low` bits, and
  // none is greater than that of `largest`.
  template <class Pack>
  Buckets(int64_t size, Word largest, int low, int64_t bucket_size, const Pool& pool, Pack pack)
      : chunks_(Chunks::OfAtLeast(1 << 14, size, 256)), words_(size), shift_(low) {
    const Word most = std::clamp<int64_t>(size / bucket_size, 2, 2048);
    while (largest >> shift_ >= most) ++shift_;
    count_ = int64_t(largest >> shift_) + 1;
    bounds_.resize(chunks_.count * (count_ + 1));
    pool.For(chunks_.count, [&](int64_t chunk) {
      const int64_t begin = chunks_.begin(chunk), end = chunks_.end(chunk);
      const Scratch<Word> given(end - begin);
      pack(begin, end, given.get());
      Split(given.get(), end - begin, words_.get() + begin, &bounds_[chunk * (count_ + 1) + 1]);
    });
  }

  int64_t count() const { return count_; }
  int shift() const { return shift_; }

  // The number of words in the buckets before this one.
  int64_t Start(int64_t bucket) const {
    int64_t total = 0;
    for (int64_t chunk = 0; chunk < chunks_.count; ++chunk) total += BoundsOf(chunk)[bucket];
    return total;
  }

  // Calls body(word) on a bucket's words, in the order of the input.
  template <class Body>
  JSPARSE_INLINE void ForEach(int64_t bucket, Body body) const {
    for (int64_t chunk = 0; chunk < chunks_.count; ++chunk) {
      const Word* words = words_.get() + chunks_.begin(chunk);
#pragma GCC unroll 4
      for (int64_t i = BoundsOf(chunk)[bucket], end = BoundsOf(chunk)[bucket + 1]; i < end; ++i) {
        body(words[i]);
      }
    }
  }

 private:
  const uint32_t* BoundsOf(int64_t chunk) const { return &bounds_[chunk * (count_ + 1)]; }

  void Split(const Word* given, int64_t size, Word* words, uint32_t* ends) const {
    const auto bucket_of = [given, shift = shift_](int64_t i) { return int64_t(given[i] >> shift); };
    // Besides serving sorted input, this fetches the lines, which is faster in order.
    std::copy_n(given, size, words);
    if (std::is_sorted(given, given + size)) {
      for (int64_t bucket = 0; bucket < count_; ++bucket) {
        ends[bucket] = PartitionPoint(0, size, [&](int64_t i) { return bucket_of(i) <= bucket; });
      }
      return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) ++ends[bucket_of(i)];
    for (uint32_t bucket = 0, total = 0; bucket < count_; ++bucket) {
      total += std::exchange(ends[bucket], total);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) words[ends[bucket_of(i)]++] = given[i];
  }

  Chunks chunks_;
  Scratch<Word> words_;
  int shift_;
  int64_t count_;
  std::vector<uint32_t> bounds_;
};

}  // namespace jsparse
