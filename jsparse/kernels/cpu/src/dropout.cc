// Dropout of stored values. The mask is never stored, since drawing it costs less than reading it.
#include "dropout_loops.h"
#include "padding.h"

namespace jsparse {
namespace {

// Operands: the draws' start, salt and threshold, x, the factor on what is kept, and a status.
template <class T>
void Dropout(const Call& call) {
  const Buffer &x = call.in(1), &out = call.out(0);
  Require(call.in(0).size() == 3 && call.in(2).size() == 1 && x.size() == out.size(),
          "the result does not fit the operands");
  const int32_t* words = call.in(0).as<int32_t>();
  const DropoutJob job{x.as<T>(), out.as<T>(), {words[0], words[1], words[2]}, *call.in(2).as<T>()};
  const auto loop = ActiveDropoutLoops().of_type[static_cast<int>(DtypeOf<T>())];
  const int64_t stored = StoredCount(call, out.dim(0)) * out.size(1);
  call.pool.ForRange(stored, 1 << 16, [&](int64_t begin, int64_t end) { loop(job, begin, end); });
  std::fill(out.as<T>() + stored, out.as<T>() + out.size(), T{0});
}

JSPARSE_KERNEL(dropout, (OnFloats<Dropout<float>, Dropout<double>>));

}  // namespace
}  // namespace jsparse
