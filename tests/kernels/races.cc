// Drives the pool and the kernels from several threads at once, for ThreadSanitizer to watch.
// It also checks that no result depends on the number of threads. See scripts/test_sanitized.sh.
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>

#include "kernel.h"

extern "C" int64_t jsparse_schedule_room(int64_t n_rows, int64_t n_cols, int64_t count,
                                         int64_t transposed);
extern "C" int64_t jsparse_inspect(const int32_t* offsets, const int32_t* cols, int64_t n_rows,
                                   int64_t n_cols, int64_t capacity, int64_t transposed,
                                   int32_t* words, int64_t room);

namespace jsparse {
namespace {

constexpr int kCallers = 3, kWorkers = 4;

void Expect(bool condition, const std::string& what) {
  if (condition) return;
  std::fprintf(stderr, "Failed: %s\n", what.c_str());
  std::_Exit(1);
}

std::map<std::string, Kernel>& Kernels() {
  static std::map<std::string, Kernel> kernels;
  return kernels;
}

// Stands in for XLA's threads.
class Workers {
 public:
  Workers() {
    for (int i = 0; i < kWorkers; ++i) threads_.emplace_back([this] { Work(); });
  }

  ~Workers() {
    for (int i = 0; i < kWorkers; ++i) Schedule(nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  Pool Lend(int64_t threads) {
    return Pool(threads, [this](std::function<void()> task) { Schedule(std::move(task)); });
  }

 private:
  void Schedule(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(task));
    has_work_.notify_one();
  }

  // Until it is given an empty task.
  void Work() {
    for (;;) {
      std::unique_lock lock(mutex_);
      has_work_.wait(lock, [this] { return !queue_.empty(); });
      const std::function<void()> task = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      if (!task) return;
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<std::function<void()>> queue_;
  std::vector<std::thread> threads_;
};

// Runs body(pool) on several threads at once, whose pools are of different sizes.
void FromCallers(Workers& workers, const std::function<void(const Pool&)>& body) {
  std::vector<std::thread> callers;
  for (int i = 0; i < kCallers; ++i) callers.emplace_back(body, workers.Lend(2 + i));
  for (std::thread& caller : callers) caller.join();
}

// Loops in quick succession find helpers in the lobby. After a pause, they must wake them.
void RunLoops(const Pool& pool) {
  for (int round = 0; round < 2000; ++round) {
    const int64_t tasks = round % 23;
    const bool throws = tasks > 0 && round % 7 == 0, nests = round % 11 == 0;
    std::vector<int> runs(tasks);
    std::string caught;
    try {
      pool.For(tasks, [&](int64_t task) {
        std::this_thread::yield();  // On few cores, the caller would otherwise take every task.
        int inner[3] = {};
        (nests ? pool : Pool()).For(3, [&](int64_t i) { ++inner[i]; });
        runs[task] += inner[0] * inner[1] * inner[2];
        if (throws && (tasks - task) % 3 == 1) throw std::runtime_error("thrown by a task");
      });
    } catch (const std::runtime_error& error) {
      caught = error.what();
    }
    Expect(caught == (throws ? "thrown by a task" : ""), "a task's exception reaches the caller");
    Expect(throws || runs == std::vector<int>(tasks, 1), "each task runs once");
    if (round % 50 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// Of int32 or of floats.
struct Array {
  Dtype dtype;
  std::vector<int64_t> dims;
  std::vector<int32_t> words;
  int64_t item_bytes = 4;  // Less for flags and winners, which take the first bytes of the words.

  Array(Dtype dtype, std::vector<int64_t> shape) : dtype(dtype), dims(std::move(shape)) {
    words.resize(View().size());
  }
  explicit Array(std::vector<int32_t> indices)
      : dtype(Dtype::kI32), dims{int64_t(indices.size())}, words(std::move(indices)) {}

  Buffer View() const {
    return {const_cast<int32_t*>(words.data()), dtype, item_bytes, dims.data(),
            int64_t(dims.size())};
  }
  bool operator==(const Array& other) const { return words == other.words; }
};
using Arrays = std::vector<Array>;

std::mt19937 random_bits;

Array Indices(std::vector<int64_t> dims, int64_t extent = 1) {
  Array array(Dtype::kI32, std::move(dims));
  for (int32_t& index : array.words) index = random_bits() % extent;
  return array;
}

Array Floats(std::vector<int64_t> dims) {
  Array array(Dtype::kF32, std::move(dims));
  for (int32_t& bits : array.words) bits = 0x3f00'0000 | random_bits() >> 9;  // In [0.5, 1).
  return array;
}

// Offsets and columns of a square matrix with short rows, one full row and a few heavy columns.
// The last rows are all alike, and so form tiles.
std::pair<Array, Array> Skewed(int32_t n) {
  std::vector<int32_t> offsets{0}, cols;
  for (int32_t row = 0; row < n; ++row) {
    const bool is_alike = row >= n - 50;
    const auto step = [&] { return row == n / 3 ? 1 : is_alike ? n / 9 : 1 + random_bits() % (n / 6); };
    for (int32_t col = is_alike ? 0 : row % 2; col < n; col += step()) cols.push_back(col);
    offsets.push_back(cols.size());
  }
  return {Array(offsets), Array(cols)};
}

Array ScheduleOf(const Array& offsets, const Array& cols, bool transposed) {
  const int64_t n = offsets.dims[0] - 1, capacity = cols.dims[0];
  std::vector<int32_t> words(jsparse_schedule_room(n, n, capacity, transposed));
  words.resize(jsparse_inspect(offsets.words.data(), cols.words.data(), n, n, capacity, transposed,
                               words.data(), words.size()));
  Expect(!words.empty(), "the pattern has a schedule");
  return Array(words);
}

// Returns the results of a kernel on one thread, once many threads have given the same bits.
Arrays Check(Workers& workers, const std::string& name, const Arrays& operands,
             const Arrays& blank_results, const std::vector<int64_t>& attributes = {}) {
  const auto run = [&](const Pool& pool) {
    Arrays results = blank_results;
    Call call{{}, {}, attributes, pool};
    for (const Array& operand : operands) call.operands.push_back(operand.View());
    for (const Array& result : results) call.results.push_back(result.View());
    Kernels().at(name)(call);
    return results;
  };
  const Arrays expected = run(Pool());
  FromCallers(workers, [&](const Pool& pool) {
    Expect(run(pool) == expected, name + " gives the same bits on any number of threads");
  });
  return expected;
}

void RunKernels(Workers& workers) {
  constexpr int64_t n = 6000, kGrain = 1 << 14, kPrefetch = 16;
  const auto [offsets, cols] = Skewed(n);
  const int64_t size = cols.dims[0];
  const Array values = Floats({size}), status({int32_t(size), kNoError}), absent = Floats({0, 0});

  for (const auto& [width, columns] : {std::pair(1, 0), {17, 0}, {40, 16}, {80, 16}}) {
    const Array dense = Floats({n, width});
    const std::vector<int64_t> config{kGrain, kPrefetch, columns};
    Check(workers, "spmm", {offsets, cols, values, dense, status}, {dense}, config);
    Check(workers, "spmm_transposed", {offsets, cols, values, dense, status}, {dense}, config);
    for (const bool transposed : {false, true}) {
      const Array schedule = ScheduleOf(offsets, cols, transposed);
      Check(workers, "scheduled_spmm", {schedule, values, dense, status}, {dense}, config);
      Check(workers, "scheduled_spmm", {schedule, values, dense, status}, {Floats({n / 4, width})},
            config);
    }
    Check(workers, "sddmm", {offsets, cols, dense, dense, status}, {values}, config);
  }

  const Array blocks = Floats({size, 8}), by_row = Floats({n, 8});
  Check(workers, "scatter_add", {cols, blocks}, {by_row});
  Check(workers, "take", {cols, by_row}, {blocks});
  Check(workers, "softmax", {offsets, blocks, status}, {blocks}, {512});
  Check(workers, "softmax_grad", {offsets, blocks, blocks, status}, {blocks}, {512});
  Check(workers, "run_sums", {offsets, values}, {Floats({n})});
  Check(workers, "run_winners", {offsets, values}, {Indices({n})}, {1});
  Check(workers, "run_winners", {offsets, blocks}, {Indices({n, 8})}, {0});
  Check(workers, "slot_winners", {cols, blocks}, {Indices({n, 8})}, {1});

  const Array row = Floats({1, 8});
  Check(workers, "channel_moments", {blocks, status}, {row, row});
  Check(workers, "batch_norm", {blocks, row, row, row, status}, {blocks}, {1});
  Check(workers, "batch_norm_sums", {blocks, row, row, row, blocks, status}, {row, row}, {1});
  Check(workers, "batch_norm_grad", {blocks, row, row, row, blocks, row, row, status}, {blocks}, {1});

  const Array by_head = Floats({n, 8, 2});
  Check(workers, "head_sums", {offsets, cols, blocks, by_head, status}, {by_head});
  Check(workers, "head_dots", {offsets, cols, by_head, by_head, status}, {blocks});
  Check(workers, "head_sums", {offsets, cols, blocks, by_head, Indices({size}, size), status},
        {by_head});
  Check(workers, "edge_scores", {cols, cols, by_row, by_row, status}, {blocks});
  Check(workers, "clear_padding", {blocks, status}, {blocks});
  Check(workers, "dropout", {Indices({3}, 1 << 24), blocks, Floats({1}), status}, {blocks});

  const Array wide = Floats({n, 40}), weights = Floats({size, 1}), order = Indices({size}, size);
  const Array receivers = Indices({size}, n), winners = Indices({n, 40}, size);
  Check(workers, "reduce_messages", {offsets, cols, order, by_row, blocks, status}, {by_row},
        {n, 0, 0});
  Check(workers, "reduce_messages", {offsets, cols, order, wide, weights, status}, {wide, winners},
        {n, 0, 1});
  Check(workers, "edge_products", {receivers, cols, by_row, by_row, status}, {blocks});
  Check(workers, "winning_messages", {receivers, cols, winners, absent, wide, weights, status},
        {wide}, {0, n});
  Check(workers, "winning_messages", {receivers, cols, winners, wide, absent, weights, status},
        {wide}, {1, n});
  Check(workers, "winning_messages", {receivers, cols, winners, wide, wide, absent, status},
        {weights}, {2, n});

  const Array tokens = Floats({2, n, 4}), scores = Floats({2, size}), scale = Floats({});
  Check(workers, "attention", {offsets, cols, absent, tokens, tokens, tokens, scores, scale, status},
        {tokens, Floats({2, n, 2})}, {512});
  Check(workers, "attention_grad",
        {offsets, cols, absent, tokens, tokens, tokens, scores, scale, tokens, status},
        {tokens, scores, scores}, {512});
  const Array words = Indices({2, n}, 1 << 30), threshold = Indices({1}, 1 << 24);
  Check(workers, "attention_grad",
        {offsets, cols, absent, tokens, tokens, tokens, scores, scale, tokens, words, words,
         threshold, status},
        {tokens, scores, scores}, {512});

  const Array table = Indices({3, size}, 2 * n);
  for (const int64_t groups : {1, 4}) {
    const Array weight = Floats({3, 8 / groups, 8});
    Check(workers, "convolve", {table, by_row, weight, status}, {blocks}, {groups, 512});
    Check(workers, "correlate", {table, by_row, blocks, status}, {weight}, {groups, 512});
  }

  const Array by_tap = Floats({3, 1, 8}), reversed = Indices({3, n}, 2 * size);
  Check(workers, "convolve_channels", {table, by_row, by_tap, status}, {blocks});
  Check(workers, "correlate_channels", {table, by_row, blocks, status}, {by_tap});
  Check(workers, "avg_pool", {table, by_row, status}, {blocks}, {0});
  Check(workers, "avg_pool_grad", {table, reversed, blocks, status}, {by_row});
  Check(workers, "max_pool", {table, by_row, status}, {blocks});
  Array won = Indices({size, 8});
  won.item_bytes = 2;
  won = Check(workers, "max_pool", {table, by_row, status}, {blocks, won})[1];
  Check(workers, "sum_winners", {table, won, by_row, status}, {blocks}, {0});
  Check(workers, "sum_winners", {reversed, won, blocks, status}, {by_row}, {1});

  const Array unsorted = Indices({4 * size}, n), count = Indices({});
  for (const char* sort : {"sort_coordinates", "merge_duplicates"}) {
    Check(workers, sort, {unsorted, Indices({4 * size}, n)}, {unsorted, count, unsorted, unsorted},
          {n, n});
  }
  const Arrays groups = Check(workers, "group_coordinates", {unsorted, Indices({4 * size}, 9)},
                              {unsorted, count, unsorted, unsorted, Indices({4 * size + 1})}, {n, 9});
  Check(workers, "group_slots", {groups[0], groups[4]}, {unsorted});
  Check(workers, "run_sums", {groups[4], Floats({4 * size}), groups[0]}, {Floats({4 * size})});
  const Array rows = Check(workers, "entry_rows", {offsets}, {cols})[0];
  Check(workers, "row_offsets", {rows}, {offsets});
  Check(workers, "reach_sites", {rows, cols}, {count, cols, cols},
        {n, n / 2, 3, 2, 1, 1, n, n / 2, 3, 2, 1, 1});
  const Arrays mirror = Check(workers, "transpose_rows", {offsets, cols}, {offsets, cols, cols});
  Check(workers, "transpose_rows", {offsets, Indices({size}, n)}, {offsets, cols, cols});
  const Arrays united = Check(workers, "unite_rows", {offsets, cols, mirror[0], mirror[1]},
                              {offsets, Indices({2 * size}), cols, cols}, {n});
  Check(workers, "add_at_slots", {united[2], values, united[3], values, status},
        {Floats({2 * size})}, {0});

  const Array picks = Indices({n}, n), twice = Indices({2 * size});
  const Arrays found = Check(workers, "find_runs", {rows, picks}, {picks, picks}, {1});
  Check(workers, "take_runs", {found[0], found[1], cols}, {count, twice, offsets, twice}, {n});
  Check(workers, "take_rows", {offsets, picks, cols}, {count, twice, offsets, twice}, {n});
  Check(workers, "take_columns", {offsets, cols, picks}, {count, twice, offsets, twice}, {n});
  Array flags = Indices({size}, 2);
  flags.item_bytes = 1;
  Check(workers, "keep_entries", {flags, offsets, cols}, {count, cols, offsets, cols}, {n});
  Check(workers, "join_runs", {offsets, mirror[0], cols, mirror[1], count}, {twice}, {0, n});
  Check(workers, "kron_rows", {offsets, cols, Array({0, 2}), Array({0, 1})},
        {offsets, twice, twice, twice}, {n, 2});

  Arrays patterns{offsets, cols, offsets, cols};
  patterns.push_back(Check(workers, "product_offsets", patterns, {offsets}, {n})[0]);
  const int64_t terms = patterns.back().words.back();
  patterns.push_back(Check(workers, "product_columns", patterns, {Indices({terms})}, {n})[0]);
  const Array product = Floats({terms});
  for (const int64_t role : {0, 1, 2}) {
    Arrays operands = patterns;
    operands.insert(operands.end(), {values, role == 2 ? values : product, status});
    Check(workers, "sparse_product", operands, {role == 2 ? product : values}, {n, role});
  }
}

}  // namespace

bool RegisterKernel(const char* name, Kernel kernel) {
  return Kernels().emplace(name, kernel).second;
}

}  // namespace jsparse

int main() {
  jsparse::Workers workers;
  jsparse::FromCallers(workers, jsparse::RunLoops);
  jsparse::RunKernels(workers);
  std::puts("No races in the pool or the kernels.");
}
