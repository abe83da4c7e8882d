// Dropout's one pass. Compiled once per instruction set, with JSPARSE_ISA naming the namespace.
#include "../dropout_loops.h"
#include "simd.h"

namespace jsparse::JSPARSE_ISA {
namespace {

template <class T>
void Drop(const DropoutJob& job, int64_t begin, int64_t end) {
  constexpr int Lanes = kLanes<T>;
  using V = Vector<T, Lanes>;
  const T* x = static_cast<const T*>(job.x);
  T* out = static_cast<T*>(job.out);
  const DropoutDraws draws = job.draws;
  const T factor = job.factor;
  const auto lanes = LaneNumbers<Vector<uint32_t, Lanes>>();
  int64_t i = begin;
  for (; i + Lanes <= end; i += Lanes) {
    const auto kept = draws.AreKept(lanes + static_cast<uint32_t>(i));
    const V numbers = Load<Lanes>(x + i);
    Store(out + i, (__builtin_convertvector(kept, decltype(V{} < V{})) ? numbers : V{}) * factor);
  }
  for (; i < end; ++i) out[i] = (draws.IsKept(i) ? x[i] : 0) * factor;
}

}  // namespace

extern const DropoutLoops kDropoutLoops = {{Drop<float>, Drop<double>}};

}  // namespace jsparse::JSPARSE_ISA
