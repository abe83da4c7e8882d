// Graph attention's parts. Compiled once per instruction set, with JSPARSE_ISA naming the namespace.
#include "head_products.h"
#include "head_softmax.h"

namespace jsparse::JSPARSE_ISA {
namespace {

template <class T>
void AddTerms(const ScoreJob& shared, int64_t begin, int64_t end) {
  const ScoreJob job = shared;
  WithLanes<kLanes<T>>(job.heads, [&](auto lanes) {
    constexpr int Lanes = lanes;
    const int64_t heads = Lanes == 1 ? 1 : job.heads;
    const auto term = [=](const ScoreTerms& side, int64_t entry, int64_t head) {
      const int32_t index = side.index[entry];
      if (!InRange(index, side.n_terms)) return Vector<T, Lanes>{};
      return Load<Lanes>(static_cast<const T*>(side.terms) + index * heads + head);
    };
    for (int64_t entry = begin; entry < end; ++entry) {
      for (int64_t first = 0; first < heads; first += Lanes) {
        const int64_t head = Min(first, heads - Lanes);
        Store(static_cast<T*>(job.out) + entry * heads + head,
              term(job.by_row, entry, head) + term(job.by_col, entry, head));
      }
    }
  });
}

template <class T>
constexpr TypedHeadLoops kOfType = {SumHeads<T>, DotHeads<T>, AddTerms<T>, SoftmaxOfHeads<T>,
                                    SoftmaxGradOfHeads<T>};

}  // namespace

extern const HeadLoops kHeadLoops = {{kOfType<float>, kOfType<double>}};

}  // namespace jsparse::JSPARSE_ISA
