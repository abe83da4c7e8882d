// What a kernel sees of a call: unbatched row-major buffers, integer attributes and a pool.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <vector>

#include "dtype.h"
#include "pool.h"

namespace jsparse {

// Shapes and dtypes are checked in Python first, so this only stops a malformed custom call.
inline void Require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(what);
}

struct Buffer {
  void* data;
  Dtype dtype;
  int64_t item_bytes;
  const int64_t* dims;
  int64_t rank;

  int64_t dim(int64_t axis) const {
    Require(axis < rank, "a buffer has too few axes");
    return dims[axis];
  }

  // Elements in the axes from `first_axis` on.
  int64_t size(int64_t first_axis = 0) const {
    int64_t product = 1;
    for (int64_t axis = first_axis; axis < rank; ++axis) product *= dims[axis];
    return product;
  }

  template <class T>
  T* as() const {
    Require(dtype == DtypeOf<T>(), "a buffer has the wrong dtype");
    return static_cast<T*>(data);
  }
};

struct Call {
  std::vector<Buffer> operands;
  std::vector<Buffer> results;
  std::vector<int64_t> attributes;
  Pool pool;

  const Buffer& in(size_t i) const { return operands.at(i); }
  const Buffer& out(size_t i) const { return results.at(i); }
};

// A kernel writes every element of its results, and trusts no index that it reads.
using Kernel = void (*)(const Call&);

bool RegisterKernel(const char* name, Kernel kernel);

#define JSPARSE_KERNEL(name, function) \
  [[maybe_unused]] const bool name##_registered = RegisterKernel(#name, function)

// Calls `body` with a value of the buffer's element type, float or double.
template <class Body>
void WithFloatType(const Buffer& buffer, Body body) {
  if (buffer.dtype == Dtype::kF64) return body(double{});
  body(float{});
}

constexpr int32_t kNoError = -1;

// Runs `kernel`, unless the last operand, a status, holds an error: then every result is NaN.
template <Kernel kernel>
void IfValid(const Call& call) {
  const Buffer& status = call.in(call.operands.size() - 1);
  Require(status.size() == 2, "the last operand is not a status");
  if (status.as<int32_t>()[1] == kNoError) return kernel(call);
  for (const Buffer& result : call.results) {
    WithFloatType(result, [&](auto zero) {
      using T = decltype(zero);
      std::fill_n(result.as<T>(), result.size(), std::numeric_limits<T>::quiet_NaN());
    });
  }
}

// The same, for a kernel that is written once for each type of result.
template <Kernel on_floats, Kernel on_doubles>
void OnFloats(const Call& call) {
  (call.out(0).dtype == Dtype::kF64 ? IfValid<on_doubles> : IfValid<on_floats>)(call);
}

}  // namespace jsparse
