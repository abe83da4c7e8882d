// Moving stored values between patterns: choosing entries, gathering and summing them.
#include <algorithm>
#include <cstring>

#include "kernel.h"
#include "long_sums.h"
#include "rows.h"
#include "stretches.h"

namespace jsparse {
namespace {

// With Bytes = 0 the size of a block is `bytes`; otherwise copies compile to single moves.
template <int64_t Bytes>
void TakeBlocks(const int32_t* source, const char* values, int64_t size, int64_t bytes, char* out,
                int64_t begin, int64_t end) {
  if constexpr (Bytes > 0) {
    static constexpr char kZero[Bytes] = {};
    const auto take = [=](int64_t i) {
      const char* from = InRange(source[i], size) ? values + source[i] * Bytes : kZero;
      std::memcpy(out + i * Bytes, from, Bytes);
    };
    int64_t i = begin;
    for (; i + kStretch <= end; i += kStretch) {
      if (IsStretch(source + i, size)) {
        std::memcpy(out + i * Bytes, values + source[i] * Bytes, kStretch * Bytes);
      } else {
        PrefetchStretch(source, i, end, values, size, Bytes);
        for (int64_t k = 0; k < kStretch; ++k) take(i + k);
      }
    }
    for (; i < end; ++i) take(i);
  } else {
    constexpr int64_t kAhead = 8, kMostFetched = 512;  // A longer block's rest follows unasked.
    for (int64_t i = begin; i < end; ++i) {
      if (i + kAhead < end && InRange(source[i + kAhead], size)) {
        const char* next = values + source[i + kAhead] * bytes;
        for (int64_t at = 0; at < Min(bytes, kMostFetched); at += 64) __builtin_prefetch(next + at);
      }
      if (InRange(source[i], size)) {
        std::memcpy(out + i * bytes, values + source[i] * bytes, bytes);
      } else {
        std::memset(out + i * bytes, 0, bytes);
      }
    }
  }
}

// Source, values -> values[source], with zeros where the source is out of range.
void TakeKernel(const Call& call) {
  const Buffer &source = call.in(0), &values = call.in(1), &out = call.out(0);
  const int64_t bytes = values.size(1) * values.item_bytes;
  Require(out.dim(0) == source.size() && out.size(1) * out.item_bytes == bytes,
          "the result does not fit the operands");
  if (bytes == 0) return;
  const auto take = bytes == 2    ? TakeBlocks<2>
                    : bytes == 4  ? TakeBlocks<4>
                    : bytes == 8  ? TakeBlocks<8>
                    : bytes == 16 ? TakeBlocks<16>
                    : bytes == 32 ? TakeBlocks<32>
                    : bytes == 64 ? TakeBlocks<64>
                                  : TakeBlocks<0>;
  call.pool.ForRange(source.size(), (1 << 19) / (bytes + 16), [&](int64_t begin, int64_t end) {
    take(source.as<int32_t>(), static_cast<const char*>(values.data), values.dim(0), bytes,
         static_cast<char*>(out.data), begin, end);
  });
}

// Adds the blocks whose target lies in [begin, end), in the order given. Inlined, its loop would run
// out of registers.
template <class T, class Width>
__attribute__((noinline)) void AddBlocks(const int32_t* target, const T* values, int64_t size,
                                         Width width, T* out, int64_t begin, int64_t end) {
  const int64_t places = end - begin;
  T* sums = out + begin * width;
  std::fill_n(sums, places * width, T{0});
  LongSums<T> long_sums(sums, places, width);
  for (int64_t i = 0; i < size; ++i) {
    const int64_t place = target[i] - begin;
    if (uint64_t(place) >= uint64_t(places)) continue;
#pragma omp simd
    for (int64_t j = 0; j < width; ++j) sums[place * width + j] += values[i * width + j];
    long_sums.Count(place, 1);
  }
  long_sums.Finish();
}

// Target, values -> the sum of the values at each target. Targets out of range are dropped.
void ScatterAddKernel(const Call& call) {
  const Buffer &target = call.in(0), &values = call.in(1), &out = call.out(0);
  const int64_t width = values.size(1);
  Require(values.dim(0) == target.size() && out.size(1) == width,
          "the result does not fit the operands");
  // Every part reads all targets, which only wide blocks repay.
  const bool split = width >= 8 && values.size() >= 1 << 17;
  const Chunks parts{out.dim(0), split ? call.pool.threads() : 1};
  WithFloatType(values, [&](auto zero) {
    using T = decltype(zero);
    call.pool.For(parts.count, [&](int64_t part) {
      const auto add = [&](auto fixed_width) {
        AddBlocks(target.as<int32_t>(), values.as<T>(), target.size(), fixed_width, out.as<T>(),
                  parts.begin(part), parts.end(part));
      };
      switch (width) {
        case 1: return add(std::integral_constant<int, 1>());
        case 4: return add(std::integral_constant<int, 4>());
        case 8: return add(std::integral_constant<int, 8>());
        default: return add(width);
      }
    });
  });
}

// Flags -> the positions of those that are set, as many as fit, and the count of all of them.
void CompactKernel(const Call& call) {
  Require(call.in(0).item_bytes == 1 && call.out(1).size() == 1, "flags are not bytes");
  const auto* keep = static_cast<const uint8_t*>(call.in(0).data);
  int32_t* source = call.out(0).as<int32_t>();
  const int64_t size = call.in(0).size(), room = call.out(0).size();
  int64_t count = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (count < room) source[count] = static_cast<int32_t>(i);
    count += keep[i] != 0;
  }
  std::fill(source + Min(count, room), source + room, -1);
  *call.out(1).as<int32_t>() = static_cast<int32_t>(count);
}

JSPARSE_KERNEL(compact, CompactKernel);
JSPARSE_KERNEL(take, TakeKernel);
JSPARSE_KERNEL(take_if_valid, IfValid<TakeKernel>);
JSPARSE_KERNEL(scatter_add, ScatterAddKernel);

}  // namespace
}  // namespace jsparse
