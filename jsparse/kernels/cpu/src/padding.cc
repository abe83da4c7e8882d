// Masks values in place, which touches nothing but their padding.
#include "padding.h"

namespace jsparse {
namespace {

// Operands: x, which XLA gives the result's buffer, and a status.
template <class T>
void ClearPadding(const Call& call) {
  const Buffer &x = call.in(0), &out = call.out(0);
  Require(x.size() == out.size(), "the result does not fit the values");
  const int64_t stored = StoredCount(call, out.dim(0)) * out.size(1);
  if (x.data != out.data) std::copy_n(x.as<T>(), stored, out.as<T>());
  std::fill(out.as<T>() + stored, out.as<T>() + out.size(), T{0});
}

JSPARSE_KERNEL(clear_padding, (OnFloats<ClearPadding<float>, ClearPadding<double>>));

}  // namespace
}  // namespace jsparse
