// Parallel loops on the threads that XLA lends to a custom call.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

namespace jsparse {

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// [0, size) cut into `count` nearly equal chunks.
struct Chunks {
  int64_t size;
  int64_t count;

  // Where chunks are summed apart, `most` must not depend on the number of threads.
  static Chunks OfAtLeast(int64_t grain, int64_t size, int64_t most = 64) {
    return {size, std::clamp<int64_t>(size / std::max<int64_t>(grain, 1), 1, most)};
  }
  int64_t begin(int64_t chunk) const { return size * chunk / count; }
  int64_t end(int64_t chunk) const { return begin(chunk + 1); }
};

class Pool {
 public:
  using Scheduler = std::function<void(std::function<void()>)>;

  Pool() = default;  // Runs everything on the caller.
  Pool(int64_t threads, Scheduler schedule)
      : threads_(std::max<int64_t>(threads, 1)), schedule_(std::move(schedule)) {}

  int64_t threads() const { return threads_; }

  // Runs body(0) ... body(tasks - 1). The caller works too and waits only for tasks that
  // have started, so a busy pool slows it down but cannot block it.
  void For(int64_t tasks, const std::function<void(int64_t)>& body) const;

  // Runs body(begin, end) over chunks of at least `grain` items.
  template <class Body>
  void ForRange(int64_t size, int64_t grain, Body body) const {
    const Chunks chunks = Chunks::OfAtLeast(grain, size);
    For(chunks.count, [&](int64_t chunk) { body(chunks.begin(chunk), chunks.end(chunk)); });
  }

 private:
  int64_t threads_ = 1;
  Scheduler schedule_;
};

}  // namespace jsparse
