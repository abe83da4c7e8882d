// Index buffers that the library holds for compiled programs, which name them by a digest.
#pragma once

#include <cstdint>
#include <memory>

#include "scratch.h"

namespace jsparse {

struct HeldIndices {
  int64_t size;
  Scratch<int32_t> data;
};

// Null unless Python or a program still has a share of it.
std::shared_ptr<const HeldIndices> FindHeld(int64_t digest);

}  // namespace jsparse
