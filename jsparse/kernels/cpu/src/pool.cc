#include "pool.h"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace jsparse {
namespace {

// Shared, because a helper may wake after the loop has returned. It then finds no task.
//
// Each thread starts on a stretch of its own, and then helps with the others. So it meets the same
// data from call to call, and two threads seldom clear the same fresh page.
struct Loop {
  struct alignas(64) Stretch {
    std::atomic<int64_t> next;
    int64_t end;
  };

  const std::function<void(int64_t)>* body;
  std::vector<Stretch> stretches;
  std::fenv_t float_mode;
  std::atomic<size_t> helpers{0};
  std::atomic<int64_t> finished{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;

  Loop(const std::function<void(int64_t)>& body, Chunks cut) : body(&body), stretches(cut.count) {
    for (int64_t i = 0; i < cut.count; ++i) {
      stretches[i].next.store(cut.begin(i), std::memory_order_relaxed);
      stretches[i].end = cut.end(i);
    }
    std::fegetenv(&float_mode);
  }

  void Drain(size_t own) {
    int64_t done = 0;
    for (size_t i = 0; i < stretches.size(); ++i) {
      auto& [next, end] = stretches[(own + i) % stretches.size()];
      for (int64_t task; (task = next.fetch_add(1, std::memory_order_relaxed)) < end; ++done) {
        try {
          (*body)(task);
        } catch (...) {
          if (!failed.exchange(true)) failure = std::current_exception();
        }
      }
    }
    finished.fetch_add(done, std::memory_order_release);
  }

  // Helpers round and flush denormals as the caller does, whichever of them gets a task.
  void Help() {
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&float_mode);
    Drain(helpers.fetch_add(1, std::memory_order_relaxed) + 1);
    std::fesetenv(&own);
  }
};

// Waking a thread takes as long as a small kernel does, and loops tend to come in quick
// succession. So a helper waits here for a moment before it goes back to XLA.
class Lobby {
 public:
  // Never destroyed, since a helper may still be waiting when the process ends.
  static Lobby& Get() {
    static Lobby* const lobby = new Lobby;
    return *lobby;
  }

  // Returns how many helpers are waiting, and so need no waking.
  int64_t Announce(std::shared_ptr<Loop> loop) {
    const std::lock_guard lock(mutex_);
    latest_.swap(loop);
    announced_.store(latest_.get(), std::memory_order_release);
    return helpers_.load(std::memory_order_relaxed);
  }

  // Helps with `loop`, and with each that is announced in time.
  void Serve(std::shared_ptr<Loop> loop) {
    constexpr std::chrono::microseconds kPatience(100);
    using Clock = std::chrono::steady_clock;
    for (;;) {
      loop->Help();
      helpers_.fetch_add(1, std::memory_order_relaxed);
      const auto is_latest = [&] { return announced_.load(std::memory_order_acquire) == loop.get(); };
      for (const auto end = Clock::now() + kPatience; is_latest() && Clock::now() < end;) {
        std::this_thread::yield();
      }
      helpers_.fetch_sub(1, std::memory_order_relaxed);
      if (is_latest()) return;
      while (!mutex_.try_lock()) std::this_thread::yield();  // `lock` would put it to sleep.
      const std::lock_guard lock(mutex_, std::adopt_lock);
      loop = latest_;
    }
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<Loop> latest_;
  std::atomic<const Loop*> announced_{nullptr};
  std::atomic<int64_t> helpers_{0};
};

}  // namespace

void Pool::For(int64_t tasks, const std::function<void(int64_t)>& body) const {
  const int64_t helpers = std::min(threads_, tasks) - 1;
  if (helpers <= 0) {
    for (int64_t task = 0; task < tasks; ++task) body(task);
    return;
  }
  const auto loop = std::make_shared<Loop>(body, Chunks{tasks, helpers + 1});
  for (int64_t ready = Lobby::Get().Announce(loop); ready < helpers; ++ready) {
    schedule_([loop] { Lobby::Get().Serve(loop); });
  }
  loop->Drain(0);
  while (loop->finished.load(std::memory_order_acquire) < tasks) std::this_thread::yield();
  // The loop lives on in the lobby, where another thread would free the exception.
  if (loop->failure) std::rethrow_exception(std::exchange(loop->failure, nullptr));
}

}  // namespace jsparse
