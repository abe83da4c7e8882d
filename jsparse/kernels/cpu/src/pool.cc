#include "pool.h"

#include <atomic>
#include <cfenv>
#include <exception>
#include <memory>
#include <thread>

namespace jsparse {
namespace {

// Shared, because a helper may wake after the loop has returned. It then finds no task.
struct Loop {
  int64_t tasks;
  const std::function<void(int64_t)>* body;
  std::fenv_t float_mode;
  std::atomic<int64_t> next{0};
  std::atomic<int64_t> finished{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;

  void Drain() {
    for (int64_t task; (task = next.fetch_add(1, std::memory_order_relaxed)) < tasks;) {
      try {
        (*body)(task);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
      finished.fetch_add(1, std::memory_order_release);
    }
  }

  // Helpers round and flush denormals as the caller does, whichever of them gets a task.
  void Help() {
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&float_mode);
    Drain();
    std::fesetenv(&own);
  }
};

}  // namespace

void Pool::For(int64_t tasks, const std::function<void(int64_t)>& body) const {
  const int64_t helpers = std::min(threads_, tasks) - 1;
  if (helpers <= 0) {
    for (int64_t task = 0; task < tasks; ++task) body(task);
    return;
  }
  auto loop = std::make_shared<Loop>();
  loop->tasks = tasks;
  loop->body = &body;
  std::fegetenv(&loop->float_mode);
  for (int64_t i = 0; i < helpers; ++i) schedule_([loop] { loop->Help(); });
  loop->Drain();
  while (loop->finished.load(std::memory_order_acquire) < tasks) std::this_thread::yield();
  if (loop->failure) std::rethrow_exception(loop->failure);
}

}  // namespace jsparse
