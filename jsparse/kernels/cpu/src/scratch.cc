#include "scratch.h"

#include <algorithm>
#include <list>
#include <mutex>

namespace jsparse {
namespace {

constexpr int64_t kLeastKept = 1 << 18;
#ifdef __SANITIZE_ADDRESS__
constexpr int64_t kMostKept = 0;  // A block that is larger than was asked for would hide overruns.
#else
constexpr int64_t kMostKept = 64 << 20;
#endif

// The blocks that were freed last, the latest first.
struct Spares {
  struct Spare {
    std::unique_ptr<char[]> memory;
    int64_t bytes;
  };
  std::mutex mutex;
  std::list<Spare> blocks;
  int64_t bytes = 0;

  // Never destroyed, since a kernel may still be running when the process ends.
  static Spares& Get() {
    static Spares* const spares = new Spares;
    return *spares;
  }
};

}  // namespace

Block::Block(int64_t bytes) : bytes_(bytes) {
  if (bytes >= kLeastKept) {
    Spares& spares = Spares::Get();
    const std::lock_guard lock(spares.mutex);
    const auto fits = [=](const auto& spare) { return bytes <= spare.bytes && spare.bytes < 2 * bytes; };
    const auto found = std::find_if(spares.blocks.begin(), spares.blocks.end(), fits);
    if (found != spares.blocks.end()) {
      memory_ = std::move(found->memory), bytes_ = found->bytes;
      spares.bytes -= bytes_;
      spares.blocks.erase(found);
      return;
    }
  }
  memory_.reset(new char[bytes]);
  PreferHugePages(memory_.get(), bytes);
}

Block::~Block() {
  if (!memory_ || bytes_ < kLeastKept || bytes_ > kMostKept) return;
  Spares& spares = Spares::Get();
  const std::lock_guard lock(spares.mutex);
  spares.blocks.push_front({std::move(memory_), bytes_});
  for (spares.bytes += bytes_; spares.bytes > kMostKept; spares.blocks.pop_back()) {
    spares.bytes -= spares.blocks.back().bytes;
  }
}

}  // namespace jsparse
