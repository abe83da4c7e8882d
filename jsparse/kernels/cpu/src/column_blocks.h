// Cuts a wide product into narrow ones. A block of columns that is packed on its own is aligned,
// and fills all of a cache, where a stretch of wide rows falls on only a few of its sets.
#pragma once

#include <cstring>

#include "kernel.h"
#include "rows.h"
#include "scratch.h"

namespace jsparse {

class ColumnBlocks {
 public:
  // Even blocks of at most `most` columns. With 0, there is one block.
  ColumnBlocks(int64_t width, int64_t most) : width_(width), units_{CeilDiv(width, kUnit), 1} {
    if (most >= kUnit) units_.count = Max(CeilDiv(units_.size, most / kUnit), 1);
  }

  int64_t count() const { return units_.count; }
  int64_t begin(int64_t block) const { return units_.begin(block) * kUnit; }
  int64_t columns(int64_t block) const { return Min(begin(block + 1), width_) - begin(block); }
  // Of a packed block.
  int64_t stride() const { return count() > 1 ? CeilDiv(units_.size, count()) * kUnit : width_; }

 private:
  static constexpr int64_t kUnit = 16;
  int64_t width_;
  Chunks units_;
};

inline char* FromColumn(const Buffer& matrix, int64_t column) {
  return static_cast<char*>(matrix.data) + column * matrix.item_bytes;
}

// Calls body(first column, columns, block) on each block of `matrix`, packed if there are several.
template <class Body>
void ForEachPackedBlock(const Buffer& matrix, const ColumnBlocks& blocks, const Pool& pool,
                        Body body) {
  if (blocks.count() == 1) return body(0, blocks.columns(0), matrix.data);
  const int64_t from_stride = matrix.size(1) * matrix.item_bytes;
  const int64_t to_stride = blocks.stride() * matrix.item_bytes;
  const Scratch<char> packed(matrix.dim(0) * to_stride);
  for (int64_t block = 0; block < blocks.count(); ++block) {
    const char* from = FromColumn(matrix, blocks.begin(block));
    const int64_t bytes = blocks.columns(block) * matrix.item_bytes;
    pool.ForRange(matrix.dim(0), 1024, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        std::memcpy(&packed[row * to_stride], from + row * from_stride, bytes);
      }
    });
    body(blocks.begin(block), blocks.columns(block), packed.get());
  }
}

}  // namespace jsparse
