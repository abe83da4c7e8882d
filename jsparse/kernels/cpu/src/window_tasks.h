// How the rows of a neighbour table are shared out, for pooling and depthwise convolution.
#pragma once

#include <vector>

#include "kernel.h"
#include "rows.h"
#include "window_loops.h"

namespace jsparse {

// The number of every tap fits in a winner.
constexpr int64_t kMostTaps = 1 << 15;

inline TapTable ReadTapTable(const Buffer& sources, int64_t n_sources) {
  Require(sources.rank == 2 && sources.dim(0) <= kMostTaps && n_sources <= INT32_MAX,
          "the table has a wrong shape");
  return {sources.as<int32_t>(), sources.dim(0), sources.dim(1), n_sources};
}

template <class T>
const TypedWindowLoops& WindowLoopsOf() {
  return ActiveWindowLoops().of_type[static_cast<int>(DtypeOf<T>())];
}

// The fewest rows that are worth a task.
inline int64_t RowGrain(const TapTable& table, int64_t width) {
  return (1 << 16) / (table.n_taps + 4 * width + 1);
}

// Calls body(live taps) on the rows [begin, end), in blocks whose size is a power of two.
template <class Body>
void ForEachBlock(const TapTable& table, int64_t begin, int64_t end, const Body& body) {
  int64_t rows = 128;
  while (rows * table.n_taps > kMostTaps) rows /= 2;
  const int64_t words = CeilDiv(table.n_taps, kTapsInWord), most = rows * table.n_taps + kListSlack;
  std::vector<int32_t> offsets(rows + 1), sources(most), taps(most), tile(rows * words * kTapsInWord);
  std::vector<uint32_t> masks(rows * words);
  const auto list = ActiveWindowLoops().list;
  for (; begin < end; begin += rows) {
    const LiveTaps live{begin,       Min(rows, end - begin), offsets.data(), sources.data(),
                        taps.data(), tile.data(),            masks.data()};
    list(table, live);
    body(live);
  }
}

// Runs a loop that makes a row of the first result for each row of `sources`, from the rows of `x`.
// The job's other operands are the caller's to check.
inline void RunWindowLoop(const Call& call, WindowLoop loop, const Buffer& sources, const Buffer& x,
                          const void* other = nullptr, int16_t* winners = nullptr,
                          int64_t divisor = 1) {
  const TapTable table = ReadTapTable(sources, x.dim(0));
  const Buffer& out = call.out(0);
  Require(out.dim(0) == table.n_rows && out.size(1) == x.size(1) && out.dtype == x.dtype &&
              (x.dtype == Dtype::kF32 || x.dtype == Dtype::kF64),
          "shapes do not fit the table");
  if (out.size() == 0) return;
  const WindowJob job{x.data, out.data, x.size(1), other, winners, divisor};
  call.pool.ForRange(table.n_rows, RowGrain(table, job.width), [&](int64_t begin, int64_t end) {
    ForEachBlock(table, begin, end, [&](const LiveTaps& live) { loop(job, live); });
  });
}

}  // namespace jsparse
