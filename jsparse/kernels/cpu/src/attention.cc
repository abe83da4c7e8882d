// Fused attention. A task takes one head and a short run of rows from scores to weighted sums,
// while that run's entries are in the first-level cache.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "chains.h"
#include "dropout_draws.h"
#include "loops.h"
#include "row_tasks.h"

namespace jsparse {
namespace {

// Operands: offsets, cols, visible, query, key, value, bias, scale. Absent ones are empty.
// Only a call with dropout has its starts, salts and threshold, which follow the `usual` operands.
template <class T>
struct Attention {
  Rows rows;
  const uint8_t* visible;
  const T *query, *key, *value, *bias;
  int64_t heads, width, value_width, bias_stride, run_entries;
  T scale;
  const int32_t *starts = nullptr, *salts = nullptr;
  int32_t threshold = 0;

  Attention(const Call& call, size_t usual)
      : rows(ReadRows(call.in(0), call.in(1), call.in(4).dim(1))),
        visible(call.in(2).size() ? static_cast<const uint8_t*>(call.in(2).data) : nullptr),
        query(call.in(3).as<T>()), key(call.in(4).as<T>()), value(call.in(5).as<T>()),
        bias(call.in(6).size() ? call.in(6).as<T>() : nullptr), heads(call.in(3).dim(0)),
        width(call.in(3).dim(2)), value_width(call.in(5).dim(2)),
        bias_stride(call.in(6).dim(0) > 1 ? rows.capacity : 0), run_entries(call.attributes.at(0)) {
    Require(call.in(3).dim(1) == rows.n_rows && call.in(4).size() == heads * rows.n_cols * width &&
                call.in(5).size() == heads * rows.n_cols * value_width && call.in(7).size() == 1 &&
                (!visible || call.in(2).size() == heads * rows.n_cols) &&
                (!bias || call.in(6).size() == (bias_stride ? heads : 1) * rows.capacity),
            "shapes do not fit the pattern");
    scale = *call.in(7).as<T>();
    if (call.operands.size() == usual + 1) return;
    Require(call.in(usual).size() == heads * rows.n_rows &&
                call.in(usual + 1).size() == heads * rows.n_rows && call.in(usual + 2).size() == 1,
            "dropout does not fit the queries");
    starts = call.in(usual).as<int32_t>(), salts = call.in(usual + 1).as<int32_t>();
    threshold = *call.in(usual + 2).as<int32_t>();
  }
};

// One head's view of some rows, as a small matrix of its own in which hidden columns are -1.
template <class T>
class Run {
 public:
  Run(const Attention<T>& job, int64_t head)
      : job_(job), head_(head), loops_(ActiveLoops().products[kType]) {}

  // Moves to the rows from `begin` that make a run, but not past `end`. Returns where they stop.
  int64_t MoveTo(int64_t begin, int64_t end) {
    row_ = begin, first_ = job_.rows.Start(begin);
    offsets_.assign(1, 0);
    do {
      offsets_.push_back(Max(offsets_.back(), job_.rows.Start(++begin) - first_));
    } while (begin < end && job_.rows.Start(begin + 1) - first_ <= job_.run_entries);
    const int32_t* cols = job_.rows.cols + first_;
    bias_ = job_.bias ? job_.bias + head_ * job_.bias_stride + first_ : nullptr;
    rows_ = {offsets_.data(), cols, begin - row_, job_.rows.n_cols, offsets_.back()};
    if (job_.visible || bias_) {
      cols_.resize(size());
      for (int64_t i = 0; i < size(); ++i) cols_[i] = IsHidden(cols[i], i) ? -1 : cols[i];
      rows_.cols = cols_.data();
    }
    return begin;
  }

  int64_t size() const { return rows_.capacity; }
  int64_t first_entry() const { return head_ * job_.rows.capacity + first_; }
  int64_t first_row() const { return head_ * job_.rows.n_rows + row_; }

  // Calls body(row, begin, end) with the run's own numbering.
  template <class Body>
  void ForEachRow(Body body) const {
    for (int64_t row = 0; row < rows_.n_rows; ++row) body(row, offsets_[row], offsets_[row + 1]);
  }

  // `by_row` has a row for each of the pattern's, and `by_col` for each column, in every head.
  void Dots(const T* by_row, const T* by_col, int64_t width, T* out) const {
    if (width == 0) return void(std::fill_n(out, size(), T{0}));
    loops_.sddmm({rows_, by_row + first_row() * width, OfHead(by_col, width), out, width}, 0, size());
  }

  void WeightedSums(const T* weights, const T* by_col, int64_t width, T* by_row) const {
    if (width == 0) return;
    const Spmm job{rows_, weights, OfHead(by_col, width), by_row + first_row() * width, width};
    loops_.spmm(job, 0, rows_.n_rows);
  }

  // Writes the softmax, and unless it is null, the run's `statistics`.
  void Softmax(T* weights, T* statistics) const {
    Dots(job_.query, job_.key, job_.width, weights);
    const T scale = job_.scale;
    for (int64_t i = 0; i < size(); ++i) weights[i] *= scale;
    for (int64_t i = 0; bias_ && i < size(); ++i) weights[i] += bias_[i];
    if (job_.visible || bias_) {
      for (int64_t i = 0; i < size(); ++i) weights[i] = rows_.cols[i] < 0 ? -kInfinity : weights[i];
    }
    ActiveLoops().softmax_rows[kType](offsets_.data(), rows_.n_rows, weights, statistics);
  }

  // Multiplies the numbers of the dropped entries by 0, in each array.
  template <class... Arrays>
  void Drop(Arrays*... arrays) const {
    if (!job_.starts) return;
    const int32_t* cols = rows_.cols;
    ForEachRow([&](int64_t row, int64_t begin, int64_t end) {
      row += first_row();
      const DropoutDraws dropout(job_.starts[row], job_.salts[row], job_.threshold);
      for (int64_t i = begin; i < end; ++i) {
        const T factor = static_cast<T>(dropout.IsKept(cols[i]));
        ((arrays[i] *= factor), ...);
      }
    });
  }

 private:
  static constexpr int kType = static_cast<int>(DtypeOf<T>());
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  const T* OfHead(const T* by_col, int64_t width) const {
    return by_col + head_ * rows_.n_cols * width;
  }

  bool IsHidden(int32_t col, int64_t entry) const {
    if (bias_ && bias_[entry] == -kInfinity) return true;
    return job_.visible && !(InRange(col, rows_.n_cols) && job_.visible[head_ * rows_.n_cols + col]);
  }

  const Attention<T>& job_;
  int64_t head_, row_ = 0, first_ = 0;
  const ProductLoops& loops_;
  const T* bias_ = nullptr;
  Rows rows_{};
  std::vector<int32_t> offsets_, cols_;
};

// Calls body(run, scratch) on runs that cover every row of every head.
template <class T, class Body>
void ForEachRun(const Attention<T>& job, const Pool& pool, Body body) {
  const RowRuns tasks(job.rows, EntryGrain(job.width + job.value_width));
  pool.For(job.heads * tasks.count(), [&](int64_t task) {
    Run<T> run(job, task / tasks.count());
    std::vector<T> scratch;
    const int64_t end = tasks.end(task % tasks.count());
    for (int64_t row = tasks.begin(task % tasks.count()); row < end;) {
      row = run.MoveTo(row, end);
      scratch.resize(Max(scratch.size(), run.size() + kBlockSlack));
      body(run, scratch.data());
    }
  });
}

// Results: the weighted sums, and the statistics.
template <class T>
void Forward(const Call& call) {
  const Attention<T> job(call, 8);
  const int64_t n_rows = job.heads * job.rows.n_rows;
  Require(call.out(0).size() == n_rows * job.value_width && call.out(1).size() == 2 * n_rows,
          "results do not fit the operands");
  ForEachRun(job, call.pool, [&](const Run<T>& run, T* weights) {
    run.Softmax(weights, call.out(1).as<T>() + 2 * run.first_row());
    run.Drop(weights);
    run.WeightedSums(weights, job.value, job.value_width, call.out(0).as<T>());
  });
}

// One more operand: the cotangent.
// Results: the query's gradient, the kept weights, and the scores' gradient.
template <class T>
void Backward(const Call& call) {
  const Attention<T> job(call, 9);
  const int64_t capacity = job.rows.capacity;
  Require(call.in(8).size() == job.heads * job.rows.n_rows * job.value_width &&
              call.out(0).size() == call.in(3).size() &&
              call.out(1).size() == job.heads * capacity && call.out(2).size() == call.out(1).size(),
          "results do not fit the operands");
  ForEachRun(job, call.pool, [&](const Run<T>& run, T* scratch) {
    T *weights = call.out(1).as<T>() + run.first_entry();
    T* d_scores = call.out(2).as<T>() + run.first_entry();
    run.Softmax(scratch, nullptr);
    std::copy_n(scratch, run.size(), weights);
    run.Dots(call.in(8).as<T>(), job.value, job.value_width, d_scores);
    run.Drop(weights, d_scores);
    const auto term = [=](int64_t i) { return scratch[i] * d_scores[i]; };
    run.ForEachRow([=](int64_t, int64_t begin, int64_t end) {
      const T expected = SumInChains<T, 2 * kChain>(begin, end, [=](int64_t first, int64_t stop) {
        T even = 0, odd = 0;
        for (int64_t i = first; i + 1 < stop; i += 2) even += term(i), odd += term(i + 1);
        return even + odd + ((stop - first) % 2 ? term(stop - 1) : 0);
      });
      for (int64_t i = begin; i < end; ++i) d_scores[i] = scratch[i] * (d_scores[i] - expected);
    });
    for (int64_t i = 0; i < run.size(); ++i) scratch[i] = d_scores[i] * job.scale;
    run.WeightedSums(scratch, job.key, job.width, call.out(0).as<T>());
  });
  for (int64_t head = 0; head < job.heads; ++head) {
    for (T* out : {call.out(1).as<T>(), call.out(2).as<T>()}) {
      std::fill(out + head * capacity + job.rows.Count(), out + (head + 1) * capacity, T{0});
    }
  }
}

JSPARSE_KERNEL(attention, (OnFloats<Forward<float>, Forward<double>>));
JSPARSE_KERNEL(attention_grad, (OnFloats<Backward<float>, Backward<double>>));

}  // namespace
}  // namespace jsparse
