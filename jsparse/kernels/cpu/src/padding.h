// For kernels that find the padding from a status, and not from offsets.
#pragma once

#include <algorithm>

#include "kernel.h"

namespace jsparse {

// The entries that the last operand, a status, counts. A negative count stands for all.
inline int64_t StoredCount(const Call& call, int64_t capacity) {
  const uint32_t count = call.in(call.operands.size() - 1).as<int32_t>()[0];
  return std::min<int64_t>(count, capacity);
}

}  // namespace jsparse
