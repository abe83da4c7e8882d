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

// An uninitialised array, aligned to a cache line.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t size) : bytes_(new char[size * sizeof(T) + kLine - 1]) {
    const auto address = reinterpret_cast<uintptr_t>(bytes_.get());
    data_ = reinterpret_cast<T*>(bytes_.get() + -address % kLine);
    PreferHugePages(data_, size * sizeof(T));
  }
  T* get() const { return data_; }
  T& operator[](int64_t i) const { return data_[i]; }

 private:
  static constexpr uintptr_t kLine = 64;
  std::unique_ptr<char[]> bytes_;
  T* data_;
};

}  // namespace jsparse
