// The output sites that a window reaches, without a sort. The window is taken one axis at a time.
// On an axis, each tap keeps the order of the sites that it moves, so the taps' lists are merged.
#include <algorithm>
#include <vector>

#include "kernel.h"
#include "radix_sort.h"
#include "rows.h"
#include "scratch.h"

namespace jsparse {
namespace {

// One axis, in the order of the attributes, and then its bits in a site's key.
struct Axis {
  int64_t extent, out_extent, size, stride, dilation, before;
  int shift = 0;
  uint64_t mask = 0;
};

std::vector<Axis> ReadAxes(const std::vector<int64_t>& numbers) {
  std::vector<Axis> axes;
  for (const int64_t* n = numbers.data(); axes.size() < numbers.size() / 6; n += 6) {
    Require(n[3] > 0, "a stride is not positive");
    axes.push_back({n[0], n[1], n[2], n[3], n[4], n[5]});
  }
  int bits = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const int width = BitsBelow<uint64_t>(std::max(axis->extent, axis->out_extent));
    Require(bits + width < 64, "coordinates do not fit in 63 bits");
    axis->shift = bits, axis->mask = (uint64_t{1} << width) - 1;
    bits += width;
  }
  return axes;
}

// Rising keys, with one place to spare for loops that write before they know whether to keep.
struct Keys {
  Scratch<uint64_t> at;
  int64_t count = 0;

  explicit Keys(int64_t room = 0) : at(room + 1) {}
};

Keys United(const Keys& a, const Keys& b) {
  Keys out(a.count + b.count);
  const uint64_t *x = a.at.get(), *y = b.at.get(), *x_end = x + a.count, *y_end = y + b.count;
  uint64_t* to = out.at.get();
  while (x < x_end && y < y_end) {
    const uint64_t left = *x, right = *y;
    *to++ = std::min(left, right);
    x += left <= right, y += right <= left;
  }
  out.count = std::copy(y, y_end, std::copy(x, x_end, to)) - out.at.get();
  return out;
}

Keys Along(const Axis axis, const Keys& sites) {
  const int64_t size = sites.count;
  const uint64_t* from = sites.at.get();
  const Scratch<uint32_t> steps(size), rests(size);
  for (int64_t i = 0; i < size; ++i) {
    const uint32_t place = (from[i] >> axis.shift & axis.mask) + axis.before, stride = axis.stride;
    steps[i] = place / stride, rests[i] = place % stride;
  }
  Keys all, moved(size);
  const uint64_t others = ~(axis.mask << axis.shift);
  for (int64_t tap = 0; tap < axis.size; ++tap) {
    const int64_t back = tap * axis.dilation / axis.stride, rest = tap * axis.dilation % axis.stride;
    uint64_t* to = moved.at.get();
    for (int64_t i = 0; i < size; ++i) {
      const uint64_t out = steps[i] - back;
      *to = (from[i] & others) | out << axis.shift;
      to += (rests[i] == rest) & (out < uint64_t(axis.out_extent));
    }
    moved.count = to - moved.at.get();
    all = United(all, moved);
  }
  return all;
}

Keys Reached(const Call& call, const std::vector<Axis>& axes, int64_t begin, int64_t end) {
  constexpr uint64_t kNowhere = uint64_t{1} << 63;
  Keys sites(end - begin);
  uint64_t* keys = sites.at.get();
  std::fill_n(keys, end - begin, 0);
  for (size_t a = 0; a < axes.size(); ++a) {
    const int32_t* along = call.in(a).as<int32_t>() + begin;
    const Axis axis = axes[a];
    for (int64_t i = 0, size = end - begin; i < size; ++i) {
      keys[i] |= InRange(along[i], axis.extent) ? uint64_t(along[i]) << axis.shift : kNowhere;
    }
  }
  sites.count = std::remove_if(keys, keys + end - begin, [](uint64_t k) { return k >= kNowhere; }) - keys;
  for (const Axis& axis : axes) {
    const bool stays = axis.size == 1 && axis.stride == 1 && axis.before == 0;
    if (!stays || axis.out_extent < axis.extent) sites = Along(axis, sites);
  }
  return sites;
}

// The coordinates of sorted sites -> the count of output sites, and the coordinates of as many as
// fit in the results.
void ReachKernel(const Call& call) {
  const std::vector<Axis> axes = ReadAxes(call.attributes);
  const int64_t n_sites = call.in(0).size(), room = call.out(1).size();
  Require(call.out(0).size() == 1, "the count is not a scalar");
  for (size_t a = 0; a < axes.size(); ++a) {
    Require(call.in(a).size() == n_sites && call.out(1 + a).size() == room, "lengths differ");
  }
  const Chunks chunks = Chunks::OfAtLeast(1 << 12, n_sites, call.pool.threads());
  std::vector<Keys> parts(chunks.count);
  call.pool.For(chunks.count, [&](int64_t chunk) {
    parts[chunk] = Reached(call, axes, chunks.begin(chunk), chunks.end(chunk));
  });
  for (int64_t apart = 1; apart < chunks.count; apart *= 2) {
    call.pool.For(CeilDiv(chunks.count - apart, 2 * apart), [&](int64_t pair) {
      Keys& first = parts[2 * apart * pair];
      first = United(first, parts[2 * apart * pair + apart]);
    });
  }
  const uint64_t* keys = parts[0].at.get();
  const int64_t kept = Min(parts[0].count, room);
  call.pool.ForRange(room, 1 << 15, [&](int64_t begin, int64_t end) {
    const int64_t split = std::clamp(kept, begin, end);
    for (size_t a = 0; a < axes.size(); ++a) {
      int32_t* along = call.out(1 + a).as<int32_t>();
      const Axis axis = axes[a];
      for (int64_t i = begin; i < split; ++i) along[i] = keys[i] >> axis.shift & axis.mask;
      std::fill(along + split, along + end, static_cast<int32_t>(axis.out_extent));
    }
  });
  *call.out(0).as<int32_t>() = Min(parts[0].count, std::numeric_limits<int32_t>::max());
}

JSPARSE_KERNEL(reach_sites, ReachKernel);

}  // namespace
}  // namespace jsparse
