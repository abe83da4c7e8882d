// The symbolic phase of sparse @ sparse: the length of each row, and then its sorted columns.
#include <algorithm>
#include <vector>

#include "sparse_terms.h"

namespace jsparse {
namespace {

// For each column, the last row in which this thread met it.
struct Seen {
  std::vector<int32_t> last_row;
  int64_t previous_row = -2;

  explicit Seen(int64_t n_cols) : last_row(n_cols + 1, -1) {}

  // Whether this thread has just done the row before.
  bool Follows(int64_t row) { return std::exchange(previous_row, row) == row - 1; }
};

// Offsets and cols of x and y -> the product's offsets, which stop at the largest int32.
void ProductOffsetsKernel(const Call& call) {
  const Factors factors(call);
  Require(call.out(0).size() == factors.x.n_rows + 1, "the result does not fit the matrix");
  int32_t* offsets = call.out(0).as<int32_t>();
  ForEachRow(
      factors.x, call.pool, [&] { return Seen(factors.y.n_cols); },
      [=](Seen& seen, int64_t row) {
        if (seen.Follows(row) && RepeatsLastRow(factors.x, row)) {
          return void(offsets[row + 1] = offsets[row]);
        }
        int32_t *last_row = seen.last_row.data(), length = 0;
        factors.ForEachRun(row, [&](int64_t, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            length += std::exchange(last_row[factors.Place(factors.y.cols[i])], row) != row;
          }
        });
        offsets[row + 1] = length;
      });
  offsets[0] = 0;
  for (int64_t row = 0; row < factors.x.n_rows; ++row) {
    offsets[row + 1] = static_cast<int32_t>(Min(int64_t{offsets[row]} + offsets[row + 1], INT32_MAX));
  }
}

// The distinct columns of one row at a time.
class ColumnSet : public Seen {
 public:
  explicit ColumnSet(int64_t n_cols)
      : Seen(n_cols), found_(n_cols + 2), bits_(n_cols / 64 + 1),
        words_in_use_(n_cols / 4096 + 1) {}

  // Writes as many of the row's sorted columns as there is room for.
  void Write(const Factors factors, int32_t row, int32_t* out, int64_t room) {
    int32_t *last = last_row.data(), *found = found_.data();
    int64_t count = 0;
    factors.ForEachRun(row, [&](int64_t, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t col = found[count] = factors.Place(factors.y.cols[i]);
        count += std::exchange(last[col], row) != row;
      }
    });
    Sort(found, count);
    std::fill(std::copy_n(found, Min(count, room), out), out + room, int32_t(factors.y.n_cols));
  }

 private:
  // By setting a bit for each column, and another for each word of those, unless they are few.
  void Sort(int32_t* cols, int64_t count) {
    const int64_t groups = words_in_use_.size();
    if (count < 4 || groups > 16 * count) return std::sort(cols, cols + count);
    uint64_t *bits = bits_.data(), *in_use = words_in_use_.data();
    for (int64_t i = 0; i < count; ++i) {
      bits[cols[i] >> 6] |= uint64_t{1} << (cols[i] & 63);
      in_use[cols[i] >> 12] |= uint64_t{1} << (cols[i] >> 6 & 63);
    }
    for (int64_t group = 0; group < groups; ++group) {
      for (uint64_t words = std::exchange(in_use[group], 0); words; words &= words - 1) {
        const int64_t word = group * 64 + __builtin_ctzll(words);
        for (uint64_t set = std::exchange(bits[word], 0); set; set &= set - 1) {
          *cols++ = static_cast<int32_t>(word * 64 + __builtin_ctzll(set));
        }
      }
    }
  }

  std::vector<int32_t> found_;
  std::vector<uint64_t> bits_, words_in_use_;
};

// Offsets and cols of x and y, and the product's offsets -> as many of its columns as fit.
void ProductColumnsKernel(const Call& call) {
  const Factors factors(call);
  const Rows product = ReadRows(call.in(4), call.out(0), factors.y.n_cols);
  Require(product.n_rows == factors.x.n_rows, "offsets do not fit the matrix");
  int32_t* cols = call.out(0).as<int32_t>();
  ForEachRow(
      factors.x, call.pool, [&] { return ColumnSet(product.n_cols); },
      [&](ColumnSet& columns, int64_t row) {
        const int64_t start = product.Start(row), room = product.Start(row + 1) - start;
        if (room <= 0) return;
        if (columns.Follows(row) && RepeatsLastRow(factors.x, row) &&
            start - product.Start(row - 1) == room) {
          return void(std::copy_n(cols + start - room, room, cols + start));
        }
        columns.Write(factors, row, cols + start, room);
      });
  std::fill(cols + product.Count(), cols + product.capacity, static_cast<int32_t>(product.n_cols));
}

JSPARSE_KERNEL(product_offsets, ProductOffsetsKernel);
JSPARSE_KERNEL(product_columns, ProductColumnsKernel);

}  // namespace
}  // namespace jsparse
