// The loops of graph attention's parts, where each entry has a number for each of several heads.
// Like those of loops.h, they are compiled once per instruction set.
#pragma once

#include "dtype.h"
#include "rows.h"

namespace jsparse {

// Products on one pattern. A dense row has `width` numbers for each head.
struct HeadJob {
  Rows rows;
  const void* first;  // The entries' weights, or the dense rows on the left.
  const void* by_col;
  void* out;
  int64_t heads, width;
  const int32_t* order = nullptr;  // Which weights each entry has, if not its own.
};

// An entry's term is the row `index[entry]` of `terms`, or 0 if there is no such row.
struct ScoreTerms {
  const int32_t* index;
  const void* terms;
  int64_t n_terms;
};

struct ScoreJob {
  ScoreTerms by_row, by_col;
  void* out;
  int64_t heads;
};

// For the gradient, `x` is the softmax and `g` its cotangent.
struct SoftmaxJob {
  Rows rows;
  const void *x, *g;
  void* out;
  int64_t heads;
};

using SoftmaxLoop = void (*)(const SoftmaxJob&, int64_t begin, int64_t end);

// All floats or all doubles. `dots` and `scores` take a range of entries, and the others of rows.
struct TypedHeadLoops {
  void (*sums)(const HeadJob&, int64_t begin, int64_t end);
  void (*dots)(const HeadJob&, int64_t begin, int64_t end);
  void (*scores)(const ScoreJob&, int64_t begin, int64_t end);
  SoftmaxLoop softmax, softmax_grad;
};

struct HeadLoops {
  TypedHeadLoops of_type[2];
};

const HeadLoops& ActiveHeadLoops();

template <class T>
const TypedHeadLoops& HeadLoopsOf() {
  return ActiveHeadLoops().of_type[static_cast<int>(DtypeOf<T>())];
}

}  // namespace jsparse
