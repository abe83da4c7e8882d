#include "held.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace jsparse {
namespace {

using Share = std::shared_ptr<const HeldIndices>;

std::mutex mutex;
std::map<int64_t, std::weak_ptr<const HeldIndices>> by_digest;

void ForgetReleased() {
  for (auto entry = by_digest.begin(); entry != by_digest.end();) {
    entry = entry->second.expired() ? by_digest.erase(entry) : std::next(entry);
  }
}

Share Hold(int64_t digest, const int32_t* data, int64_t size) {
  const std::lock_guard lock(mutex);
  ForgetReleased();
  if (Share known = by_digest[digest].lock()) return known;
  const Share held(new HeldIndices{size, Scratch<int32_t>(size)});
  std::copy_n(data, size, held->data.get());
  by_digest[digest] = held;
  return held;
}

}  // namespace

Share FindHeld(int64_t digest) {
  const std::lock_guard lock(mutex);
  const auto found = by_digest.find(digest);
  return found == by_digest.end() ? nullptr : found->second.lock();
}

}  // namespace jsparse

#pragma GCC visibility push(default)
extern "C" {

// Returns a share to pass to jsparse_release, or null if there is no memory for a copy.
void* jsparse_hold(int64_t digest, const int32_t* data, int64_t size) {
  try {
    return new jsparse::Share(jsparse::Hold(digest, data, size));
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void jsparse_release(void* share) { delete static_cast<jsparse::Share*>(share); }

int jsparse_held_count() {
  const std::lock_guard lock(jsparse::mutex);
  jsparse::ForgetReleased();
  return jsparse::by_digest.size();
}

}  // extern "C"
#pragma GCC visibility pop
