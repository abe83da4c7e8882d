// The vectorised inner loops. Each is compiled once per instruction set.
#pragma once

#include "dtype.h"
#include "rows.h"

namespace jsparse {

// `dense` has the table's element type; `values` and `out` have its accumulator type.
struct Spmm {
  Rows rows;
  const void* values;
  const void* dense;
  void* out;
  int64_t width;
  int64_t prefetch = 16;  // How many entries ahead to fetch rows.
};

// `left` and `right` have the table's element type; `out` has its accumulator type.
struct Sddmm {
  Rows rows;
  const void* left;
  const void* right;
  void* out;
  int64_t width;
  int64_t prefetch = 16;  // How many entries ahead to fetch rows.
};

struct ProductLoops {
  // Rows [begin, end) of A @ dense.
  void (*spmm)(const Spmm&, int64_t begin, int64_t end);
  // Rows [begin, end) of A.T @ dense.
  void (*spmm_transposed)(const Spmm&, int64_t begin, int64_t end);
  // Entries [begin, end) of left @ right.T.
  void (*sddmm)(const Sddmm&, int64_t begin, int64_t end);
};

// All floats or all doubles. For the output, `other` is the weight. For the weight's gradient it
// is the cotangent.
struct Convolution {
  const int32_t* sources;
  const void* x;
  const void* other;
  void* out;
  int64_t n_inputs, n_outputs, groups, group_in, group_out;
};

// Adds what the taps [tap, tap_end) give for the outputs [begin, end), at most kBlock of them.
using TapLoop = void (*)(const Convolution&, int64_t begin, int64_t end, int64_t tap,
                         int64_t tap_end);

struct Loops {
  ProductLoops products[kFloatTypes];
  // Of floats and of doubles that are at most 0.
  void (*exp_in_place[2])(void* numbers, int64_t size);
  void (*softmax_rows[2])(const int32_t* offsets, int64_t n_rows, void* scores, void* statistics);
  TapLoop convolve[2], correlate[2];
};

// The loops of the instruction set in use.
const Loops& ActiveLoops();

}  // namespace jsparse
