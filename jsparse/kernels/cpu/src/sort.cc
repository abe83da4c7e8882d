// Puts coordinates in canonical form: sorted row-major, each once.
#include <algorithm>
#include <numeric>
#include <vector>

#include "buckets.h"
#include "kernel.h"
#include "radix_sort.h"
#include "rows.h"
#include "scratch.h"

namespace jsparse {
namespace {

constexpr int64_t kGrain = 1 << 14, kBucketSize = 2048;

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
      words[first - begin + i] = (outside[i] ? dropped : keys[i]) | Word(first + i);
    }
  }
}

// The entries in sorted order. Those outside the extents come last, and belong to no site.
struct Sorted {
  int32_t* order;   // Each one's position in the input, or -1.
  int32_t* starts;  // Where each site's run of entries starts. If null, each entry is a site.
  std::vector<int32_t*> axes;  // The coordinates of the sites.
};

// A bucket's share of the results. Its sites are first written from `begin` on, like its entries.
struct Share {
  int64_t begin, entries, sites;
};

template <class Word>
Share SortBucket(const Packing& packing, const Buckets<Word>& buckets, int64_t bucket,
                 const Sorted& out) {
  const int64_t begin = buckets.Start(bucket), size = buckets.Start(bucket + 1) - begin;
  const int low = packing.position_bits;
  const Scratch<Word> buffer(2 * size);
  Word* words = buffer.get();
  buckets.ForEach(bucket, [to = words](Word word) mutable { *to++ = word; });
  if (!std::is_sorted(words, words + size)) {
    SortInCache(words, words + size, size, low, buckets.shift());
  }

  const int64_t entries = std::lower_bound(words, words + size, packing.Dropped<Word>()) - words;
  const auto extract = [=](int shift, int bits, int64_t count, int32_t* to) {
    const uint32_t mask = (uint64_t{1} << bits) - 1;
    for (int64_t i = 0; i < count; ++i) to[begin + i] = int32_t(uint32_t(words[i] >> shift) & mask);
  };
  extract(0, low, entries, out.order);
  int64_t sites = entries;
  if (out.starts) {
    int32_t* starts = out.starts + begin;
    const auto is_same = [=](Word a, Word b) { return (a ^ b) >> low == 0; };
    sites = Min(std::adjacent_find(words, words + entries, is_same) - words + 1, entries);
    std::iota(starts, starts + sites, static_cast<int32_t>(begin));
    Word last = sites ? words[sites - 1] : 0;
    for (int64_t i = sites; i < entries; ++i) {
      const Word word = words[sites] = words[i];
      starts[sites] = static_cast<int32_t>(begin + i);
      sites += !is_same(word, std::exchange(last, word));
    }
  }
  for (size_t axis = 0; axis < out.axes.size(); ++axis) {
    extract(packing.shifts[axis], packing.widths[axis], sites, out.axes[axis]);
  }
  return {begin, entries, sites};
}

template <class Word>
std::vector<Share> SortBuckets(const Packing& packing, const Call& call, const Sorted& out) {
  const Buckets<Word> buckets(
      call.in(0).size(), packing.Dropped<Word>(), packing.position_bits, kBucketSize, call.pool,
      [&](int64_t begin, int64_t end, Word* words) { Pack(packing, call, begin, end, words); });
  std::vector<Share> shares(buckets.count());
  (call.in(0).size() < kGrain ? Pool() : call.pool).For(buckets.count(), [&](int64_t bucket) {
    shares[bucket] = SortBucket(packing, buckets, bucket, out);
  });
  return shares;
}

// Sorts the operands, one for each axis, whose extents are the attributes. Result 1 gets the number
// of sites, and those from 2 on get their coordinates.
void Sort(const Call& call, int32_t* order, int32_t* starts) {
  const int64_t size = call.in(0).size(), rank = call.attributes.size();
  Require(rank > 0 && call.out(0).size() == size && call.out(1).size() == 1,
          "results do not fit the coordinates");
  Sorted out{order, starts, {}};
  for (int64_t axis = 0; axis < rank; ++axis) {
    Require(call.in(axis).size() == size && call.out(2 + axis).size() == size, "lengths differ");
    out.axes.push_back(call.out(2 + axis).as<int32_t>());
  }
  const Packing packing(call.attributes, size);
  Require(packing.bits < 128, "coordinates do not fit in 127 bits");
  // An empty first axis takes no bits, and so may begin where the word ends.
  const bool fits_64_bits = packing.bits <= 64 && packing.shifts[0] < 64;
  const std::vector<Share> shares =
      (fits_64_bits ? SortBuckets<uint64_t> : SortBuckets<unsigned __int128>)(packing, call, out);

  int64_t entries = 0, sites = 0;
  for (const Share& share : shares) entries += share.entries, sites += share.sites;
  *call.out(1).as<int32_t>() = static_cast<int32_t>(sites);
  std::fill(order + entries, order + size, -1);
  // Closes the gaps that duplicates have left, and pads.
  (size - sites < kGrain ? Pool() : call.pool).For(rank + (starts != nullptr), [&](int64_t axis) {
    int32_t *const first = axis < rank ? out.axes[axis] : starts, *to = first;
    for (const Share& share : shares) {
      const int32_t* from = first + share.begin;
      to = to == from ? to + share.sites : std::copy(from, from + share.sites, to);
    }
    std::fill(to, first + size + (axis == rank), int32_t(axis < rank ? packing.extents[axis] : entries));
  });
}

// Gives each entry the number of its run, or -1 if it is in none.
void NumberEntries(const int32_t* order, const int32_t* starts, int64_t size, int32_t* slots,
                   const Pool& pool) {
  const Rows runs{starts, nullptr, size, 0, size};
  // Each part fills a range of its own, since threads that share cache lines are slower than one.
  const Chunks parts = Chunks::OfAtLeast(4 * kGrain, size, Min(pool.threads(), 4));
  const int64_t sites = PartitionPoint(0, size, [&](int64_t run) { return runs.Start(run) < runs.Count(); });
  pool.For(parts.count, [&, runs](int64_t part) {
    const int64_t begin = parts.begin(part), end = parts.end(part);
    std::fill(slots + begin, slots + end, -1);
    int32_t unused[1];
    int32_t* const places[] = {unused, slots};
    const auto put = [&](int64_t i, int64_t run) {
      const bool is_own = uint64_t(order[i] - begin) < uint64_t(end - begin);
      places[is_own][order[i] & -int32_t{is_own}] = static_cast<int32_t>(run);
    };
    if (sites == runs.Count()) {
      for (int64_t i = 0; i < sites; ++i) put(i, i);
      return;
    }
    for (int64_t i = 0, run = 0, stop = runs.Count(); i < stop; ++i) {
      put(i, run);
      run += starts[run + 1] == i + 1;
    }
  });
}

// One buffer per axis -> each output's source, the count, and one sorted buffer per axis.
void SortCoordinatesKernel(const Call& call) { Sort(call, call.out(0).as<int32_t>(), nullptr); }

// The same, but duplicates become one site, and a last result says where each site's sources start.
void GroupCoordinatesKernel(const Call& call) {
  const Buffer& starts = call.out(2 + call.attributes.size());
  Require(starts.size() == call.in(0).size() + 1, "the starts do not fit the coordinates");
  Sort(call, call.out(0).as<int32_t>(), starts.as<int32_t>());
}

// Those sources and starts -> each input's slot.
void GroupSlotsKernel(const Call& call) {
  const int64_t size = call.in(0).size();
  Require(call.in(1).size() == size + 1 && call.out(0).size() == size, "lengths differ");
  NumberEntries(call.in(0).as<int32_t>(), call.in(1).as<int32_t>(), size, call.out(0).as<int32_t>(),
                call.pool);
}

// Both in one: one buffer per axis -> each input's slot, the count, and one buffer per axis.
void MergeDuplicatesKernel(const Call& call) {
  const int64_t size = call.in(0).size();
  const Scratch<int32_t> order(size), starts(size + 1);
  Sort(call, order.get(), starts.get());
  NumberEntries(order.get(), starts.get(), size, call.out(0).as<int32_t>(), call.pool);
}

JSPARSE_KERNEL(sort_coordinates, SortCoordinatesKernel);
JSPARSE_KERNEL(group_coordinates, GroupCoordinatesKernel);
JSPARSE_KERNEL(group_slots, GroupSlotsKernel);
JSPARSE_KERNEL(merge_duplicates, MergeDuplicatesKernel);

}  // namespace
}  // namespace jsparse
