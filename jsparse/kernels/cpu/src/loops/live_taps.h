// Turns a block of a neighbour table, in which most taps are empty, into a list for each row.
#pragma once

#include "../window_loops.h"
#include "panel.h"

namespace jsparse::JSPARSE_ISA {

// The table is copied because its taps may be a power of two apart, and then evict each other.
JSPARSE_INLINE void MarkLiveTaps(const TapTable& table, const LiveTaps& live) {
  const int64_t n = live.n_rows;
  const uint32_t extent = static_cast<uint32_t>(table.n_sources);
  for (int64_t tap = 0; tap < table.n_taps; ++tap) {
    const int32_t* __restrict from = table.sources + tap * table.n_rows + live.first_row;
    int32_t* __restrict to = live.tile + tap * n;
    uint32_t* __restrict masks = live.masks + tap / kTapsInWord * n;
    const uint32_t bit = uint32_t{1} << tap % kTapsInWord, earlier = bit - 1;
    // The table is more short streams than the processor follows by itself.
    PrefetchBytes(reinterpret_cast<uintptr_t>(from + n), n * sizeof *from);
    for (int64_t row = 0; row < n; ++row) {
      to[row] = from[row];
      masks[row] = (masks[row] & earlier) | (static_cast<uint32_t>(from[row]) < extent ? bit : 0);
    }
  }
}

inline void ListLiveTaps(const TapTable& table, const LiveTaps& live) {
  MarkLiveTaps(table, live);
  const int64_t n = live.n_rows, n_taps = table.n_taps;
  int32_t* __restrict sources = live.sources;
  int32_t* __restrict taps = live.taps;
  int64_t count = 0;
  for (int64_t row = 0; row < n; ++row) {
    live.offsets[row] = static_cast<int32_t>(count);
    for (int64_t word = 0; word * kTapsInWord < n_taps; ++word) {
      uint32_t mask = live.masks[word * n + row];
      int64_t at = count;
      count += __builtin_popcount(mask);
      // Overshooting by a fixed amount spares most rows a mispredicted branch.
      do {
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i, ++at, mask &= mask - 1) {
          const int64_t tap = word * kTapsInWord + __builtin_ctz(mask | 0x8000'0000);
          taps[at] = static_cast<int32_t>(tap);
          sources[at] = live.tile[tap * n + row];
        }
      } while (mask);
    }
  }
  live.offsets[n] = static_cast<int32_t>(count);
}

}  // namespace jsparse::JSPARSE_ISA
