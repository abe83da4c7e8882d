// The vectorised inner loops. Each is compiled once per instruction set.
#pragma once

#include "dtype.h"
#include "rows.h"

namespace jsparse {

// Dense matrices have the table's element type; `values` and `out` have its accumulator type.
// A stride is the distance between rows, in elements.
struct Spmm {
  Rows rows;
  const void* values;
  const void* dense;
  void* out;
  int64_t width;
  int64_t prefetch = 16;  // How many entries ahead to fetch rows.
  int64_t dense_stride = width, out_stride = width;
};

struct Sddmm {
  Rows rows;
  const void* left;
  const void* right;
  void* out;
  int64_t width;
  int64_t prefetch = 16;
  int64_t left_stride = width, right_stride = width;
  bool adds = false;  // Whether `out` holds the sums over other columns.
};

struct ProductLoops {
  // Rows [begin, end) of A @ dense.
  void (*spmm)(const Spmm&, int64_t begin, int64_t end);
  // Adds to `out` what the entries [begin, end) give to A.T @ dense. None is before `row`.
  void (*spmm_transposed)(const Spmm&, int64_t row, int64_t begin, int64_t end);
  // Entries [begin, end) of left @ right.T.
  void (*sddmm)(const Sddmm&, int64_t begin, int64_t end);
};

// A row's messages are `sender[cols[k]] * edge[order[k]]`, or those two added. Either factor may be
// null, and so may `order`, for `k` itself. An edge has `width` numbers or 1. `out` has the
// factors' accumulator type.
struct Messages {
  Rows rows;
  const int32_t* order;
  const void* sender;
  const void* edge;
  void* out;
  int32_t* winners;
  int64_t width, edge_width;
  bool adds, largest;
};

// Reduces the messages of the rows [begin, end).
using MessageLoop = void (*)(const Messages&, int64_t begin, int64_t end);

// All floats or all doubles. For the output, `other` is the weight. For the weight's gradient it
// is the cotangent.
struct Convolution {
  const int32_t* sources;
  const void* x;
  const void* other;
  void* out;
  int64_t n_inputs, n_outputs, groups, group_in, group_out;
  int64_t depth = group_in;  // How many of a group's input channels go into the output.
};

// The weight's gradient takes one term for every so many pairs, which are summed in registers.
constexpr int64_t kPairsInCache = 48;

// Adds what the taps [tap, tap_end) give for the outputs [begin, end), at most kBlock of them.
using TapLoop = void (*)(const Convolution&, int64_t begin, int64_t end, int64_t tap,
                         int64_t tap_end);

// `x` has `width` numbers for each entry, and `winners` as many for each group.
struct Extrema {
  const void* x;
  int64_t entries, width;
  int32_t flip;  // 0 to seek the largest, and -1 the smallest.
  int32_t* winners;
};

// Both work on the groups [begin, end). The scratch has room for a row of `x`, for one group or
// for each of them.
struct ExtremaLoops {
  void (*of_runs)(const Extrema&, const Rows&, int64_t begin, int64_t end, void* one_row);
  void (*of_slots)(const Extrema&, const int32_t* slots, int64_t begin, int64_t end, void* rows);
};

// Sorting by rank takes the square of the size, and reads up to kRankSlack keys past it.
constexpr int64_t kMostRanked = 256, kRankSlack = 64;

// A bit for every key that may occur, and room for the count of set bits before each word.
struct Bitmap {
  uint64_t* words;
  int32_t* before;
  int64_t n_words;
};

// All floats or all doubles. `x` and `g` are lines of `length` numbers, and the others one line.
struct NormLines {
  int64_t length;
  const void *x, *mean, *factor = nullptr, *bias = nullptr;
  const void *g = nullptr, *slope = nullptr, *offset = nullptr;
};

// Works on the numbers [first, end) of `x`, whose first line starts at `first`.
using NormLoop = void (*)(const NormLines&, int64_t first, int64_t end, void* out);

// `moments` and `sums` write two lines of sums, and the others a number for each of `x`.
struct NormLoops {
  NormLoop moments, results, sums, gradient;
};

struct Loops {
  ProductLoops products[kFloatTypes];
  void (*softmax_rows[2])(const int32_t* offsets, int64_t n_rows, void* scores, void* statistics);
  TapLoop convolve[2], correlate[2];
  MessageLoop message_sums[kFloatTypes], best_messages[kFloatTypes];
  ExtremaLoops extrema[2], integer_extrema;
  NormLoops batch_norm[2][2];  // Without a ReLU, and with one.
  // Of distinct keys, and an item for each.
  void (*sort_by_rank)(const int32_t* keys, const int32_t* items, int64_t size,
                       int32_t* sorted_keys, int32_t* sorted_items);
  void (*sort_by_bitmap)(const int32_t* keys, const int32_t* items, int64_t size, const Bitmap&,
                         int32_t* sorted_keys, int32_t* sorted_items);
};

// The loops of the instruction set in use.
const Loops& ActiveLoops();

}  // namespace jsparse
