// Large buffers without the cost of touching them page by page.
#pragma once

#include <cstdint>
#include <memory>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace jsparse {

// First-touch faults on 4 kB pages cost more than most kernels do. The advice includes the huge
// pages at a buffer's ends, since XLA lays its temporaries side by side in one mapping.
inline void PreferHugePages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = uintptr_t{1} << 21;
  if (bytes < int64_t{kHugePage}) return;
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = address & ~(kHugePage - 1);
  madvise(reinterpret_cast<void*>(begin), ((address + bytes - 1) | (kHugePage - 1)) + 1 - begin,
          MADV_HUGEPAGE);
#endif
}

// Uninitialised memory. Large blocks are used again, since malloc would hand them back to the
// system after each call, and the next call would wait for new pages.
class Block {
 public:
  explicit Block(int64_t bytes);
  Block(Block&&) = default;
  Block& operator=(Block&& other) {
    std::swap(memory_, other.memory_), std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Block();

  char* get() const { return memory_.get(); }

 private:
  std::unique_ptr<char[]> memory_;
  int64_t bytes_;
};

// An uninitialised array, aligned to a cache line.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t size) : block_(size * sizeof(T) + kLine - 1) {
    const auto address = reinterpret_cast<uintptr_t>(block_.get());
    data_ = reinterpret_cast<T*>(block_.get() + -address % kLine);
  }
  T* get() const { return data_; }
  T& operator[](int64_t i) const { return data_[i]; }

 private:
  static constexpr uintptr_t kLine = 64;
  Block block_;
  T* data_;
};

}  // namespace jsparse
