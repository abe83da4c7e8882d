// Which attention weights are dropped. kernels/attention_dropout.py has the same hash.
#pragma once

#include <cstdint>

namespace jsparse {

class RowDropout {
 public:
  RowDropout(int32_t start, int32_t salt, int32_t threshold)
      : start_(start), salt_(salt), threshold_(threshold) {}

  bool IsKept(int32_t col) const {
    uint32_t word = (start_ + static_cast<uint32_t>(col)) * 0x61C88647u;
    word = (word ^ (word >> 16) ^ salt_) * 0x21F0AAADu;
    word = (word ^ (word >> 15)) * 0x735A2D97u;
    return static_cast<int32_t>(word >> 8) >= threshold_;
  }

 private:
  uint32_t start_, salt_;  // Unsigned, so that they may wrap around.
  int32_t threshold_;
};

}  // namespace jsparse
