// Which numbers dropout keeps. kernels/dropout_draws.py has the same hash.
#pragma once

#include <cstdint>

#include "rows.h"

namespace jsparse {

class DropoutDraws {
 public:
  DropoutDraws(int32_t start, int32_t salt, int32_t threshold)
      : start_(start), salt_(salt), threshold_(Max(threshold, 0)) {}

  // Of one place, or of a vector of them.
  template <class Words>
  JSPARSE_INLINE auto AreKept(Words places) const {
    Words word = (start_ + places) * 0x61C88647u;
    word = (word ^ (word >> 16) ^ salt_) * 0x21F0AAADu;
    word = (word ^ (word >> 15)) * 0x735A2D97u;
    return word >> 8 >= threshold_;
  }

  JSPARSE_INLINE bool IsKept(uint32_t place) const { return AreKept(place); }

 private:
  uint32_t start_, salt_, threshold_;  // Unsigned, so that they may wrap around.
};

}  // namespace jsparse
