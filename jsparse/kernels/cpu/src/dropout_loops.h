// The loop of dropout. Like those of loops.h, it is compiled once per instruction set.
#pragma once

#include <cstdint>

#include "dropout_draws.h"

namespace jsparse {

// All floats or all doubles. A number's place in `x` decides whether it is kept.
struct DropoutJob {
  const void* x;
  void* out;
  DropoutDraws draws;
  double factor;
};

struct DropoutLoops {
  void (*of_type[2])(const DropoutJob&, int64_t begin, int64_t end);
};

const DropoutLoops& ActiveDropoutLoops();

}  // namespace jsparse
