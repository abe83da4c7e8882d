// The passes of batch norm over lines of values, which the compiler vectorises.
#pragma once

#include "../loops.h"

namespace jsparse::JSPARSE_ISA {

// The steps take an element, and its place in its line.
template <class T, bool Rectifies>
struct NormSteps {
  const T *x, *g, *mean, *factor, *bias;

  JSPARSE_INLINE explicit NormSteps(const NormLines& job)
      : x(static_cast<const T*>(job.x)), g(static_cast<const T*>(job.g)),
        mean(static_cast<const T*>(job.mean)), factor(static_cast<const T*>(job.factor)),
        bias(static_cast<const T*>(job.bias)) {}

  JSPARSE_INLINE T Centred(int64_t k, int64_t i) const { return x[k] - mean[i]; }
  JSPARSE_INLINE T Normalized(int64_t k, int64_t i) const {
    return Centred(k, i) * factor[i] + bias[i];
  }
  JSPARSE_INLINE T Result(int64_t k, int64_t i) const {
    const T value = Normalized(k, i);
    return Rectifies && value < 0 ? T{0} : value;  // NaN passes.
  }
  // What is left of the cotangent after the ReLU.
  JSPARSE_INLINE T Passed(int64_t k, int64_t i) const {
    const T cotangent = g[k];
    return !Rectifies || Normalized(k, i) > 0 ? cotangent : T{0};
  }
};

template <class T, class Value>
JSPARSE_INLINE void WriteLines(int64_t length, int64_t first, int64_t end, T* out, Value value) {
  for (; first < end; first += length) {
    const int64_t count = Min(length, end - first);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[first + i] = value(first + i, i);
  }
}

// Sums `term`, and `term` times the centred x, into the two lines of `out`.
template <class T, class Steps, class Term>
JSPARSE_INLINE void SumLines(int64_t length, int64_t first, int64_t end, T* out, Steps steps,
                             Term term) {
  for (int64_t i = 0; i < 2 * length; ++i) out[i] = 0;
  T* const weighted = out + length;
  // Four lines at once spare three quarters of the stores.
  for (; first + 4 * length <= end; first += 4 * length) {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) {
      const int64_t a = first + i, b = a + length, c = b + length, d = c + length;
      const T at_a = term(a, i), at_b = term(b, i), at_c = term(c, i), at_d = term(d, i);
      const T products = (at_a * steps.Centred(a, i) + at_b * steps.Centred(b, i)) +
                         (at_c * steps.Centred(c, i) + at_d * steps.Centred(d, i));
      out[i] += (at_a + at_b) + (at_c + at_d), weighted[i] += products;
    }
  }
  for (; first < end; first += length) {
    const int64_t count = Min(length, end - first);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const T one = term(first + i, i), product = one * steps.Centred(first + i, i);
      out[i] += one, weighted[i] += product;
    }
  }
}

template <class T>
void NormMoments(const NormLines& job, int64_t first, int64_t end, void* out) {
  const NormSteps<T, false> steps(job);
  SumLines(job.length, first, end, static_cast<T*>(out), steps,
           [steps](int64_t k, int64_t i) { return steps.Centred(k, i); });
}

template <class T, bool Rectifies>
void NormResults(const NormLines& job, int64_t first, int64_t end, void* out) {
  const NormSteps<T, Rectifies> steps(job);
  WriteLines(job.length, first, end, static_cast<T*>(out),
             [steps](int64_t k, int64_t i) { return steps.Result(k, i); });
}

template <class T, bool Rectifies>
void NormSums(const NormLines& job, int64_t first, int64_t end, void* out) {
  const NormSteps<T, Rectifies> steps(job);
  SumLines(job.length, first, end, static_cast<T*>(out), steps,
           [steps](int64_t k, int64_t i) { return steps.Passed(k, i); });
}

template <class T, bool Rectifies>
void NormGradient(const NormLines& job, int64_t first, int64_t end, void* out) {
  const NormSteps<T, Rectifies> steps(job);
  const T *slope = static_cast<const T*>(job.slope), *offset = static_cast<const T*>(job.offset);
  WriteLines(job.length, first, end, static_cast<T*>(out), [=](int64_t k, int64_t i) {
    return steps.Passed(k, i) * steps.factor[i] + (steps.Centred(k, i) * slope[i] + offset[i]);
  });
}

template <class T, bool Rectifies>
constexpr NormLoops kNormLoops = {NormMoments<T>, NormResults<T, Rectifies>, NormSums<T, Rectifies>,
                                  NormGradient<T, Rectifies>};

}  // namespace jsparse::JSPARSE_ISA
