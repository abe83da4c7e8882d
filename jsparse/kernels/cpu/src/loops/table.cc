// Compiled once per instruction set, with JSPARSE_ISA naming the namespace.
#include "batch_norm.h"
#include "convolution.h"
#include "extrema.h"
#include "messages.h"
#include "ranks.h"
#include "sddmm.h"
#include "softmax.h"
#include "spmm.h"
#include "spmm_transposed.h"

namespace jsparse::JSPARSE_ISA {

template <class T>
constexpr ProductLoops kProducts = {SpmmRows<T>, SpmmTransposedEntries<T>, SddmmEntries<T>};

template <class T>
constexpr ExtremaLoops kExtrema = {RunWinners<T>, SlotWinners<T>};

extern const Loops kLoops = {
    {kProducts<float>, kProducts<double>, kProducts<BFloat16>, kProducts<Float16>},
    {SoftmaxRows<float>, SoftmaxRows<double>},
    {AddTaps<float, false>, AddTaps<double, false>},
    {AddTaps<float, true>, AddTaps<double, true>},
    {ReduceMessages<float, false>, ReduceMessages<double, false>, ReduceMessages<BFloat16, false>,
     ReduceMessages<Float16, false>},
    {ReduceMessages<float, true>, ReduceMessages<double, true>, ReduceMessages<BFloat16, true>,
     ReduceMessages<Float16, true>},
    {kExtrema<float>, kExtrema<double>},
    kExtrema<int32_t>,
    {{kNormLoops<float, false>, kNormLoops<float, true>},
     {kNormLoops<double, false>, kNormLoops<double, true>}},
    SortByRank,
    SortByBitmap,
};

}  // namespace jsparse::JSPARSE_ISA
