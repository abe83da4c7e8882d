// The loops of pooling and depthwise convolution, in which each channel keeps to itself. Like
// those of loops.h, they are compiled once per instruction set.
#pragma once

#include <cstdint>

namespace jsparse {

// `sources[tap * n_rows + row]` is a row of the input, unless it is out of range.
struct TapTable {
  const int32_t* sources;
  int64_t n_taps, n_rows, n_sources;
};

// Taps are listed by the word, and the list is written and prefetched a little past its end.
constexpr int64_t kTapsInWord = 32, kListSlack = 16;

// The taps that have a source, row by row, for a block of a table's rows.
struct LiveTaps {
  int64_t first_row, n_rows;
  int32_t* offsets;  // Where each row's taps start, and where the last one's end.
  int32_t* sources;
  int32_t* taps;
  // Scratch, with a column for each row: the block's part of the table in whole words of taps,
  // and which taps of each word are live.
  int32_t* tile;
  uint32_t* masks;
};

// All floats or all doubles, in rows of `width`. A winner is the number of a tap.
struct WindowJob {
  const void* x;
  void* out;
  int64_t width;
  const void* other = nullptr;
  int16_t* winners = nullptr;
  int64_t divisor = 1;
};

using WindowLoop = void (*)(const WindowJob&, const LiveTaps&);

// All but the last write a row of `out` for each listed row, from the rows of `x` at its sources.
struct TypedWindowLoops {
  WindowLoop maxima, maxima_and_winners;
  WindowLoop means;          // The sum over `divisor`, or if that is 0, over the number of terms.
  WindowLoop scaled_sums;    // `other` has a factor for each source.
  WindowLoop weighted_sums;  // `other` has a row of factors for each tap.
  // The sum of the terms whose tap is the winner, which is looked up at the row or at the source.
  WindowLoop won_at_rows, won_at_sources;
  // Adds to each tap's row of `out` the products of `x` at the sources and `other` at the rows.
  WindowLoop add_products;
};

struct WindowLoops {
  void (*list)(const TapTable&, const LiveTaps&);
  TypedWindowLoops of_type[2];
};

const WindowLoops& ActiveWindowLoops();

}  // namespace jsparse
