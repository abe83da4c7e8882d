// Neighbour tables. Sites and queries are both sorted, so each line of taps is one merge.
#include <algorithm>
#include <vector>

#include "kernel.h"
#include "rows.h"
#include "scratch.h"

namespace jsparse {
namespace {

constexpr int64_t kGrain = 1 << 12;
constexpr uint64_t kNowhere = uint64_t{1} << 62;

// One axis, in the order of the attributes. Keys are row-major positions in the padded grid.
struct Axis {
  int64_t extent, query_extent, padded, size, stride, dilation, before;
};

std::vector<Axis> ReadAxes(const std::vector<int64_t>& numbers) {
  std::vector<Axis> axes;
  for (const int64_t* n = numbers.data(); axes.size() < numbers.size() / 7; n += 7) {
    axes.push_back({n[0], n[1], n[2], n[3], n[4], n[5], n[6]});
  }
  Require(!axes.empty(), "the window has no axes");
  return axes;
}

// The keys of sites, or of the first tap of queries. Padding is kNowhere.
void WriteKeys(const Call& call, const std::vector<Axis>& axes, bool of_queries, int64_t begin,
               int64_t end, uint64_t* keys) {
  std::fill_n(keys, end - begin, 0);
  for (size_t a = 0; a < axes.size(); ++a) {
    const int32_t* along = call.in(a + of_queries * axes.size()).as<int32_t>() + begin;
    const Axis axis = axes[a];
    const uint64_t scale = of_queries ? axis.stride : 1, shift = of_queries ? 0 : axis.before;
    const int64_t extent = of_queries ? axis.query_extent : axis.extent;
    for (int64_t i = 0; i < end - begin; ++i) {
      const uint64_t key = keys[i] * axis.padded + along[i] * scale + shift;
      keys[i] = keys[i] != kNowhere && InRange(along[i], extent) ? key : kNowhere;
    }
  }
}

// How far each line of taps along the last axis is from the first tap.
std::vector<uint64_t> LineOffsets(const std::vector<Axis>& axes) {
  std::vector<uint64_t> offsets{0};
  for (size_t a = 0; a + 1 < axes.size(); ++a) {
    std::vector<uint64_t> longer;
    for (const uint64_t offset : offsets) {
      for (int64_t k = 0; k < axes[a].size; ++k) {
        longer.push_back((offset + k * axes[a].dilation) * axes[a + 1].padded);
      }
    }
    offsets = std::move(longer);
  }
  return offsets;
}

// Fills in the taps of one line. `keys` ends in four that are larger than any query.
void MergeLine(const uint64_t* keys, int64_t n_sites, const uint64_t* corners, int64_t count,
               uint64_t offset, const Axis last, int32_t* out, int64_t tap_stride) {
  const uint64_t span = (last.size - 1) * last.dilation;
  int64_t at = PartitionPoint(0, n_sites, [&](int64_t i) { return keys[i] < corners[0] + offset; });
  for (int64_t i = 0; i < count; ++i) {
    if (corners[i] == kNowhere) continue;
    const uint64_t first = corners[i] + offset;
    for (int64_t behind = 4; behind == 4; at += behind) {
      behind = (keys[at] < first) + (keys[at + 1] < first) + (keys[at + 2] < first) +
               (keys[at + 3] < first);
    }
    for (int64_t site = at; keys[site] - first <= span; ++site) {
      const uint64_t apart = keys[site] - first;
      if (last.dilation == 1) {
        out[apart * tap_stride + i] = static_cast<int32_t>(site);
      } else if (apart % last.dilation == 0) {
        out[apart / last.dilation * tap_stride + i] = static_cast<int32_t>(site);
      }
    }
  }
}

// The coordinates of sites, then of queries -> for each tap and query, the site under it or -1.
void FindNeighboursKernel(const Call& call) {
  const std::vector<Axis> axes = ReadAxes(call.attributes);
  const std::vector<uint64_t> lines = LineOffsets(axes);
  const int64_t n_sites = call.in(0).size(), n_queries = call.out(0).size(1);
  const int64_t line_size = axes.back().size;
  Require(call.out(0).dim(0) == int64_t(lines.size()) * line_size, "the table does not fit");
  for (size_t a = 0; a < axes.size(); ++a) {
    Require(call.in(a).size() == n_sites && call.in(a + axes.size()).size() == n_queries,
            "lengths differ");
  }
  const Scratch<uint64_t> keys(n_sites + 4);
  std::fill_n(keys.get() + n_sites, 4, 2 * kNowhere);
  call.pool.ForRange(n_sites, 4 * kGrain, [&](int64_t begin, int64_t end) {
    WriteKeys(call, axes, false, begin, end, keys.get() + begin);
  });
  call.pool.For(CeilDiv(n_queries, kGrain), [&](int64_t block) {
    const int64_t begin = block * kGrain, count = Min(kGrain, n_queries - begin);
    uint64_t corners[kGrain];
    WriteKeys(call, axes, true, begin, begin + count, corners);
    int32_t* out = call.out(0).as<int32_t>() + begin;
    for (const uint64_t offset : lines) {
      for (int64_t k = 0; k < line_size; ++k) std::fill_n(out + k * n_queries, count, -1);
      MergeLine(keys.get(), n_sites, corners, count, offset, axes.back(), out, n_queries);
      out += line_size * n_queries;
    }
  });
}

// A table of the site that each query reads -> one of the query that reads each site.
void ReverseNeighboursKernel(const Call& call) {
  const Buffer &sources = call.in(0), &targets = call.out(0);
  Require(sources.dim(0) == targets.dim(0), "the tables' taps differ");
  const int64_t n_queries = sources.size(1), n_sites = targets.size(1);
  const int64_t grain = (1 << 15) / (n_queries + n_sites + 1);
  call.pool.ForRange(sources.dim(0), grain, [&](int64_t begin, int64_t end) {
    for (int64_t tap = begin; tap < end; ++tap) {
      const int32_t* from = sources.as<int32_t>() + tap * n_queries;
      int32_t *to = targets.as<int32_t>() + tap * n_sites, unused;
      std::fill_n(to, n_sites, -1);
      for (int32_t i = 0; i < n_queries; ++i) {
        *(InRange(from[i], n_sites) ? to + from[i] : &unused) = i;
      }
    }
  });
}

JSPARSE_KERNEL(find_neighbours, FindNeighboursKernel);
JSPARSE_KERNEL(reverse_neighbours, ReverseNeighboursKernel);

}  // namespace
}  // namespace jsparse
