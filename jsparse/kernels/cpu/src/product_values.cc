// The numeric phase of sparse @ sparse, and its two gradients. All three walk the same terms,
// with one row of the product spread out in a dense scratch.
#include <algorithm>
#include <vector>

#include "long_sums.h"
#include "sparse_terms.h"

namespace jsparse {
namespace {

enum Role { kX, kY, kProduct };

template <class T>
struct Product {
  Factors factors;
  Rows rows;
  const T *first, *second;
  T* out;

  std::vector<T> Scratch() const { return std::vector<T>(rows.n_cols + 1); }

  // Calls body(entry, its place in the scratch) along a row of the product.
  template <class Number, class Body>
  void Along(int64_t row, Number* dense, Body body) const {
    for (int64_t entry = rows.Start(row), stop = rows.Start(row + 1); entry < stop; ++entry) {
      body(entry, dense[factors.Place(rows.cols[entry])]);
    }
  }

  void Spread(int64_t row, T* dense) const {
    Along(row, dense, [&](int64_t entry, T& place) { place = second[entry]; });
  }
};

template <class T, class Sum>
JSPARSE_INLINE void SumRow(const Product<T>& job, int64_t row, std::vector<Sum>& scratch) {
  if (scratch.empty()) scratch.resize(job.rows.n_cols + 1);
  Sum* dense = scratch.data();
  job.factors.ForEachRun(row, [&](int64_t entry, int64_t begin, int64_t end) {
    const Sum value = job.first[entry];
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; ++i) {
      dense[job.factors.Place(job.factors.y.cols[i])] += value * job.second[i];
    }
  });
  job.Along(row, dense, [&](int64_t entry, Sum& sum) { job.out[entry] = std::exchange(sum, 0); });
}

// A sum takes at most one term from each entry in x's row, so only long rows need doubles.
template <class T>
void SolveForProduct(const Product<T> job, const Pool& pool) {
  struct Scratches {
    std::vector<T> for_short_rows;
    std::vector<double> for_long_rows;
  };
  ForEachRow(job.factors.x, pool, [] { return Scratches(); }, [job](auto& scratch, int64_t row) {
    const Rows& x = job.factors.x;
    if (x.Start(row + 1) - x.Start(row) <= kChain) return SumRow(job, row, scratch.for_short_rows);
    SumRow(job, row, scratch.for_long_rows);
  });
}

// Every term has an entry in the product, so what earlier rows left in the scratch is never read.
template <class T>
void SolveForX(const Product<T> job, const Pool& pool) {
  ForEachRow(job.factors.x, pool, [&] { return job.Scratch(); }, [job](auto& scratch, int64_t row) {
    T* dense = scratch.data();
    job.Spread(row, dense);
    job.factors.ForEachRun(row, [&](int64_t entry, int64_t begin, int64_t end) {
      job.out[entry] = SumInChains<T>(begin, end, [&](int64_t i, int64_t stop) {
        T sum = 0;
        for (; i < stop; ++i) sum += job.first[i] * dense[job.factors.Place(job.factors.y.cols[i])];
        return sum;
      });
    });
  });
}

// Each thread owns a range of y's entries, and walks all of x for the terms that fall in it.
template <class T>
void SolveForY(const Product<T> job, const Pool& pool) {
  const Chunks parts = Chunks::OfAtLeast(1 << 12, job.factors.y.Count(), pool.threads());
  pool.For(parts.count, [&, job](int64_t part) {
    std::vector<T> scratch = job.Scratch();
    T* dense = scratch.data();
    const int64_t low = parts.begin(part), high = parts.end(part);
    LongSums<T> long_sums(job.out + low, high - low, 1);
    // A row of y takes its terms together, so it has one count.
    std::vector<uint16_t> terms(job.factors.y.n_rows);
    for (int64_t row = 0; row < job.rows.n_rows; ++row) {
      bool is_spread = false;
      job.factors.ForEachRun(row, [&](int64_t entry, int64_t begin, int64_t end) {
        begin = Max(begin, low), end = Min(end, high);
        if (begin >= end) return;
        if (!std::exchange(is_spread, true)) job.Spread(row, dense);
        const T value = job.first[entry];
#pragma GCC unroll 4
        for (int64_t i = begin; i < end; ++i) {
          job.out[i] += value * dense[job.factors.Place(job.factors.y.cols[i])];
        }
        if (++terms[job.factors.x.cols[entry]] % kChain != 0) return;
        for (int64_t i = begin; i < end; ++i) long_sums.SetAside(i - low);
      });
    }
    long_sums.Finish();
  });
}

// Operands: offsets and cols of x, y and the product, then the values of the two that are given.
// Attributes: the product's number of columns, and the role to solve for.
void SparseProductKernel(const Call& call) {
  const Factors factors(call);
  const Rows rows = ReadRisingRows(call.in(4), call.in(5), factors.y.n_cols);
  const int64_t role = call.attributes.at(1);
  const auto capacity = [&](int64_t of) { return call.in(2 * of + 1).size(); };
  Require(role >= kX && role <= kProduct && rows.n_rows == factors.x.n_rows &&
              call.out(0).size() == capacity(role) &&
              call.in(6).size() == capacity(role == kX ? kY : kX) &&
              call.in(7).size() == capacity(role == kProduct ? kY : kProduct),
          "values do not fit the patterns");
  WithFloatType(call.out(0), [&](auto zero) {
    using T = decltype(zero);
    const Product<T> job{factors, rows, call.in(6).as<T>(), call.in(7).as<T>(), call.out(0).as<T>()};
    std::fill(job.out + (role == kProduct ? rows.Count() : 0), job.out + capacity(role), zero);
    (role == kX ? SolveForX<T> : role == kY ? SolveForY<T> : SolveForProduct<T>)(job, call.pool);
  });
}

JSPARSE_KERNEL(sparse_product, IfValid<SparseProductKernel>);

}  // namespace
}  // namespace jsparse
