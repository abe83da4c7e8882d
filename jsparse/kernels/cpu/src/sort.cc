// Puts coordinates in canonical form: sorted row-major, each once.
#include <algorithm>
#include <numeric>
#include <vector>

#include "kernel.h"
#include "radix_sort.h"
#include "rows.h"
#include "scratch.h"

namespace jsparse {
namespace {

constexpr int64_t kGrain = 1 << 14;

// An entry is sorted as one word: its coordinates, then its position in the input.
struct Packing {
  std::vector<int64_t> extents;
  std::vector<int> shifts, widths;
  int position_bits, bits;

  Packing(const std::vector<int64_t>& extents, int64_t size)
      : extents(extents), shifts(extents.size()), widths(extents.size()) {
    bits = position_bits = BitsBelow<uint64_t>(size);
    for (int64_t axis = extents.size() - 1; axis >= 0; --axis) {
      shifts[axis] = bits;
      // The first axis also holds its extent, which sends dropped entries to the end.
      bits += widths[axis] = BitsBelow<uint64_t>(extents[axis] + (axis == 0));
    }
  }

  template <class Word>
  Word Dropped() const {
    return Word(extents[0]) << shifts[0];
  }
};

template <class Word>
void Pack(const Packing& packing, const Call& call, int64_t begin, int64_t end, Word* words) {
  const Word dropped = packing.Dropped<Word>();
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t count = Min(kBlock, end - first);
    Word keys[kBlock] = {};
    uint32_t outside[kBlock] = {};
    for (size_t axis = 0; axis < packing.extents.size(); ++axis) {
      const int32_t* along = call.in(axis).as<int32_t>() + first;
      const uint32_t extent = packing.extents[axis];
      const int shift = packing.shifts[axis];
      for (int64_t i = 0; i < count; ++i) {
        keys[i] |= Word(uint32_t(along[i])) << shift;
        outside[i] |= uint32_t(along[i]) >= extent;
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      words[first + i] = (outside[i] ? dropped : keys[i]) | Word(first + i);
    }
  }
}

template <class Word, bool Merge>
void SortPacked(const Call& call, const Packing& packing) {
  const int64_t size = call.in(0).size(), rank = packing.extents.size();
  int32_t* places = call.out(0).as<int32_t>();

  const Scratch<Word> packed(size);
  call.pool.ForRange(size, kGrain, [&](int64_t begin, int64_t end) {
    Pack(packing, call, begin, end, packed.get());
  });
  const bool in_order = std::is_sorted(packed.get(), packed.get() + size);
  const Scratch<Word> sorted(in_order ? 0 : size);
  const int low = packing.position_bits;
  if (!in_order) RadixSort(packed.get(), sorted.get(), size, low, packing.bits, call.pool);
  const Word* words = in_order ? packed.get() : sorted.get();

  const int64_t kept = std::lower_bound(words, words + size, packing.Dropped<Word>()) - words;
  const auto is_new = [=](int64_t i) {
    return !Merge || i == 0 || (words[i] ^ words[i - 1]) >> low != 0;
  };
  const auto position = [=](int64_t i) { return int32_t(words[i] & ((Word(1) << low) - 1)); };
  const Chunks chunks = Chunks::OfAtLeast(kGrain, kept);
  std::vector<int64_t> before(chunks.count + 1);
  call.pool.For(chunks.count, [&](int64_t chunk) {
    int64_t fresh = 0;
    for (int64_t i = chunks.begin(chunk), end = chunks.end(chunk); i < end; ++i) fresh += is_new(i);
    before[chunk + 1] = fresh;
  });
  std::partial_sum(before.begin(), before.end(), before.begin());
  call.pool.For(chunks.count, [&](int64_t chunk) {
    const int64_t begin = chunks.begin(chunk), end = chunks.end(chunk);
    for (int64_t i = begin, slot = before[chunk] - 1; i < end; ++i) {
      if constexpr (Merge) {
        places[position(i)] = static_cast<int32_t>(slot += is_new(i));
      } else {
        places[i] = position(i);
      }
    }
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int shift = packing.shifts[axis];
      const uint32_t mask = (uint64_t{1} << packing.widths[axis]) - 1;
      int32_t* to = call.out(2 + axis).as<int32_t>() + before[chunk];
      for (int64_t i = begin; i < end; ++i) {
        if (is_new(i)) *to++ = static_cast<int32_t>(uint32_t(words[i] >> shift) & mask);
      }
    }
  });

  const int64_t count = before.back();
  for (int64_t i = kept; i < size; ++i) places[Merge ? position(i) : i] = -1;
  for (int64_t axis = 0; axis < rank; ++axis) {
    std::fill_n(call.out(2 + axis).as<int32_t>() + count, size - count,
                static_cast<int32_t>(packing.extents[axis]));
  }
  *call.out(1).as<int32_t>() = static_cast<int32_t>(count);
}

// One buffer per axis -> places, the count, one sorted buffer per axis. Attributes: the extents.
// With Merge, duplicates become one and `places` gives each input's slot; without, it gives
// each output's source. Entries outside the extents are dropped.
template <bool Merge>
void SortKernel(const Call& call) {
  const int64_t size = call.in(0).size();
  Require(!call.attributes.empty() && call.out(0).size() == size && call.out(1).size() == 1,
          "results do not fit the coordinates");
  for (size_t axis = 0; axis < call.attributes.size(); ++axis) {
    Require(call.in(axis).size() == size && call.out(2 + axis).size() == size, "lengths differ");
  }
  const Packing packing(call.attributes, size);
  Require(packing.bits < 128, "coordinates do not fit in 127 bits");
  // An empty first axis takes no bits, and so may begin where the word ends.
  const bool fits_64_bits = packing.bits <= 64 && packing.shifts[0] < 64;
  if (fits_64_bits) return SortPacked<uint64_t, Merge>(call, packing);
  SortPacked<unsigned __int128, Merge>(call, packing);
}

JSPARSE_KERNEL(sort_coordinates, SortKernel<false>);
JSPARSE_KERNEL(merge_duplicates, SortKernel<true>);

}  // namespace
}  // namespace jsparse
