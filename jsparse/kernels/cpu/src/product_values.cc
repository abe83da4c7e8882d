// The numeric phase of sparse @ sparse, and its two gradients. All three walk the same terms,
// with one row of the product spread out in a dense scratch.
#include <algorithm>
#include <vector>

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
  template <class Body>
  void Along(int64_t row, T* dense, Body body) const {
    for (int64_t entry = rows.Start(row), stop = rows.Start(row + 1); entry < stop; ++entry) {
      body(entry, dense[factors.Place(rows.cols[entry])]);
    }
  }

  void Spread(int64_t row, T* dense) const {
    Along(row, dense, [&](int64_t entry, T& place) { place = second[entry]; });
  }
};

template <class T>
void SolveForProduct(const Product<T> job, const Pool& pool) {
  ForEachRow(job.factors.x, pool, [&] { return job.Scratch(); }, [job](auto& scratch, int64_t row) {
    T* dense = scratch.data();
    job.factors.ForEachRun(row, [&](int64_t entry, int64_t begin, int64_t end) {
      const T value = job.first[entry];
#pragma GCC unroll 4
      for (int64_t i = begin; i < end; ++i) {
        dense[job.factors.Place(job.factors.y.cols[i])] += value * job.second[i];
      }
    });
    job.Along(row, dense, [&](int64_t entry, T& sum) { job.out[entry] = std::exchange(sum, T{0}); });
  });
}

// Every term has an entry in the product, so what earlier rows left in the scratch is never read.
template <class T>
void SolveForX(const Product<T> job, const Pool& pool) {
  ForEachRow(job.factors.x, pool, [&] { return job.Scratch(); }, [job](auto& scratch, int64_t row) {
    T* dense = scratch.data();
    job.Spread(row, dense);
    job.factors.ForEachRun(row, [&](int64_t entry, int64_t begin, int64_t end) {
      T sum = 0;
      for (int64_t i = begin; i < end; ++i) {
        sum += job.first[i] * dense[job.factors.Place(job.factors.y.cols[i])];
      }
      job.out[entry] = sum;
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
    for (int64_t row = 0; row < job.rows.n_rows; ++row) {
      bool is_spread = false;
      job.factors.ForEachRun(row, [&](int64_t entry, int64_t begin, int64_t end) {
        begin = Max(begin, low), end = Min(end, high);
        if (begin < end && !std::exchange(is_spread, true)) job.Spread(row, dense);
        const T value = job.first[entry];
        for (int64_t i = begin; i < end; ++i) {
          job.out[i] += value * dense[job.factors.Place(job.factors.y.cols[i])];
        }
      });
    }
  });
}

// Operands: offsets and cols of x, y and the product, then the values of the two that are given.
// Attributes: the product's number of columns, and the role to solve for.
void SparseProductKernel(const Call& call) {
  const Factors factors(call);
  const Rows rows = ReadRows(call.in(4), call.in(5), factors.y.n_cols);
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

JSPARSE_KERNEL(sparse_product, UnlessMarked<SparseProductKernel>);

}  // namespace
}  // namespace jsparse
