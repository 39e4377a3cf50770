// Numbers with an exponent of their own, which no product can overflow or underflow. They are many
// times slower than plain ones; see ops/product.h.
#pragma once

#include "core/exp_log.h"

// The CPU seldom needs these, and inlined they are slow to compile.
#ifdef __CUDACC__
#define SELDOM ELEMENTWISE
#else
#define SELDOM [[gnu::noinline]] inline
#endif

namespace paddle_ops {

// mantissa * 2^exponent, for a mantissa of double or Complex<double>.
template <class M>
struct alignas(16) Unbounded {
  using Mantissa = M;
  using F = Format<double>;
  // The exponent of 0, which must lose to every other in a sum.
  static constexpr double kOfZero = -0x1p60;

  M mantissa;
  double exponent;

  Unbounded() = default;
  template <class T>
  SELDOM explicit Unbounded(T x) : Unbounded(cast<M>(x), 0) {}

  // Brings the mantissa near 1.
  ELEMENTWISE Unbounded(M m, double e) {
    const double size = magnitude(m);
    const int32_t field = F::bits(size) >> F::kFraction & 0x7ff;
    const double shift = (field < 1 ? 1 : field > 2045 ? 2045 : field) - 1023;
    mantissa = scaled(m, power_of_two(-shift));
    exponent = e + either(size == 0, kOfZero, shift);
  }

  // In two steps, since the power may be out of range when the result is not.
  template <class T>
  SELDOM T rounded() const {
    const double e = exponent > 2000 ? 2000 : exponent > -2000 ? exponent : -2000;
    const double half = e * 0.5 + F::kRounder - F::kRounder;
    return cast<T>(scaled(scaled(mantissa, power_of_two(half)), power_of_two(e - half)));
  }

  // The mantissa for an exponent that is at least its own. What is negligible stays so.
  ELEMENTWISE M mantissa_at(double e) const {
    return scaled(mantissa, power_of_two(exponent - e > -1000 ? exponent - e : -1000));
  }

  // A 0 that stands for a missing term, and so stays 0 even times an infinity.
  ELEMENTWISE static Unbounded absent() { return {M{}, -F::kInfinity}; }
  ELEMENTWISE bool is_absent() const { return exponent == -F::kInfinity; }

 private:
  ELEMENTWISE static double power_of_two(double n) {
    return F::number((F::bits(n + F::kRounder) + F::kBias) << F::kFraction);
  }
};

template <class M>
SELDOM Unbounded<M> times(Unbounded<M> a, Unbounded<M> b) {
  const bool absent = (a.is_absent() | b.is_absent()) & !is_nan(magnitude(a.mantissa)) &
                      !is_nan(magnitude(b.mantissa));
  return {either(absent, M{}, times(a.mantissa, b.mantissa)), a.exponent + b.exponent};
}

template <class M>
SELDOM Unbounded<M> plus(Unbounded<M> a, Unbounded<M> b) {
  const double e = a.exponent > b.exponent ? a.exponent : b.exponent;
  return {plus(a.mantissa_at(e), b.mantissa_at(e)), e};
}

}  // namespace paddle_ops
