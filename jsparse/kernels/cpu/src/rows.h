// A view of compressed rows that stays inside its buffers whatever the offsets hold.
//
// Loops that are compiled per instruction set include this, so nothing here may be left out
// of line: the linker could pick an AVX-512 copy for everyone.
#pragma once

#include <cstdint>

#define JSPARSE_INLINE inline __attribute__((always_inline))

namespace jsparse {

JSPARSE_INLINE int64_t Min(int64_t a, int64_t b) { return a < b ? a : b; }
JSPARSE_INLINE int64_t Max(int64_t a, int64_t b) { return a > b ? a : b; }

JSPARSE_INLINE bool InRange(int32_t index, int64_t extent) {
  return static_cast<uint64_t>(int64_t{index}) < static_cast<uint64_t>(extent);
}

// The first of [low, high) for which `holds` is false. Unlike the standard one, it is defined
// for any predicate, sorted or not.
template <class Predicate>
JSPARSE_INLINE int64_t PartitionPoint(int64_t low, int64_t high, const Predicate& holds) {
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (holds(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Entries that are handled together once their rows have been expanded.
constexpr int64_t kBlock = 512;
constexpr int64_t kBlockSlack = 32;

struct Rows {
  const int32_t* offsets;
  const int32_t* cols;
  int64_t n_rows;
  int64_t n_cols;
  int64_t capacity;

  JSPARSE_INLINE int64_t Start(int64_t row) const {
    return Min(static_cast<uint32_t>(offsets[row]), capacity);
  }
  JSPARSE_INLINE int64_t Count() const { return Start(n_rows); }

  // The row that holds an entry; n_rows for padding.
  JSPARSE_INLINE int64_t RowOf(int64_t entry) const {
    return PartitionPoint(0, n_rows, [&](int64_t row) __attribute__((always_inline)) {
      return Start(row + 1) <= entry;
    });
  }

  // Whether most of a sample of the rows [begin, end) read near where the row before them did, as
  // in a mesh. What they read is then in the cache already.
  JSPARSE_INLINE bool IsLocal(int64_t begin, int64_t end) const {
    constexpr int64_t kNear = 64, kSamples = 16;
    int64_t votes = 0;
    for (int64_t row = begin; row + 2 <= end; row += (end - begin) / kSamples + 1) {
      const int64_t a = Start(row), b = Start(row + 1), c = Start(row + 2);
      if (a >= b || b >= c) continue;
      // One column would not do, since the middle of a short row is often the diagonal.
      const auto near = [&](int64_t i, int64_t j) __attribute__((always_inline)) {
        return uint64_t(int64_t{cols[i]} - cols[j] + kNear) <= 2 * kNear;
      };
      votes += near(a, b) && near((a + b) / 2, (b + c) / 2) && near(b - 1, c - 1) ? 1 : -1;
    }
    return votes > 0;
  }

  // Calls body(row, begin, end) on the rows' shares of the entries [begin, end), from `row` on,
  // and not on padding. Returns the row to go on from.
  template <class Body>
  JSPARSE_INLINE int64_t ForEachShare(int64_t row, int64_t begin, int64_t end,
                                      const Body& body) const {
    if (begin >= end) return row;
    for (; row < n_rows; ++row) {
      const int64_t stop = Min(offsets[row + 1], end);
      if (stop <= begin) continue;
      body(row, begin, stop);
      if (stop == end) break;
      begin = stop;
    }
    return row;
  }

  // Writes the row of each of `size` entries from `first` on, and up to kBlockSlack more.
  // `row` is at or before the first entry's row; the result is the same for the next block.
  JSPARSE_INLINE int64_t Expand(int64_t row, int64_t first, int64_t size, int32_t* out) const {
    for (int64_t filled = 0;; ++row) {
      const int64_t stop = row < n_rows ? Start(row + 1) - first : size;
      // Overshooting by a fixed amount spares short rows a mispredicted branch.
      int64_t at = filled;
      do {
        for (int i = 0; i < kBlockSlack; ++i) out[at + i] = static_cast<int32_t>(row);
        at += kBlockSlack;
      } while (at < Min(stop, size));
      if (stop >= size) return row;
      filled = Max(filled, stop);
    }
  }
};

}  // namespace jsparse
