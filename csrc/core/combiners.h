// The arithmetic of each reduction. A combiner is associative and has an identity, so a back end
// may cut a group into chunks as long as it joins them in order.
#pragma once

#include <cmath>
#include <limits>

#include "core/scalars.h"

namespace paddle_ops {

template <class A>
struct Add {
  using Acc = A;
  // -0, because +0 + -0 is +0.
  ELEMENTWISE static A identity() {
    if constexpr (is_complex<A>) {
      return {-0.0f, -0.0f};
    } else {
      return cast<A>(-0.0f);
    }
  }
  ELEMENTWISE static A combine(A a, A b) { return plus(a, b); }
};

template <class A>
struct Mul {
  using Acc = A;
  ELEMENTWISE static A identity() { return cast<A>(1); }
  ELEMENTWISE static A combine(A a, A b) { return times(a, b); }
};

template <class A, bool kLargest>
struct Extreme {
  using Acc = A;
  static constexpr auto kWorst = [] {
    using Limits = std::numeric_limits<Arithmetic<A>>;
    if constexpr (is_integer<A>) {
      return kLargest ? Limits::lowest() : Limits::max();
    } else {
      return kLargest ? -Limits::infinity() : Limits::infinity();
    }
  }();
  ELEMENTWISE static A identity() { return cast<A>(kWorst); }
  ELEMENTWISE static A combine(A a, A b) {
    if constexpr (is_half<A>) {
      const bool better = kLargest ? ordered(b) > ordered(a) : ordered(b) < ordered(a);
      return either((better & !is_nan(a)) | is_nan(b), b, a);
    } else {
      // The first line is one instruction, and keeps a NaN in `a`.
      const A best = (kLargest ? b > a : b < a) ? b : a;
      return is_nan(b) ? b : best;
    }
  }
};

template <class A>
using Max = Extreme<A, true>;
template <class A>
using Min = Extreme<A, false>;

// A sum of this many terms in float32 is within 1e-4 * sum(abs(terms)) of the exact one, since
// each addition errs by at most 2^-24 of that. Longer sums accumulate in float64.
constexpr int64_t kShortSum = 1024;

// A sum in float64 for a result that is narrower. A back end may add runs of up to kShortSum terms
// in float32, if it does a run again wherever that overflows. Products have no such short cut: the
// rounding errors of factors near 1 do not cancel.
struct AddNarrow : Add<double> {};

// The sum along axes whose result is a T.
template <class T>
using AddFor = std::conditional_t<std::is_same_v<Arithmetic<T>, float>, AddNarrow, Add<Wide<T>>>;

// Holds the sum of any number of T's without overflow.
template <class T>
using MeanAcc = std::conditional_t<is_integer<T> && sizeof(T) >= 4, int128_t, Wide<T>>;

// total / count. Integers round toward minus infinity with `floor`, else toward zero.
template <class T, class A, class Count>
ELEMENTWISE T mean_of(A total, Count count, bool floor) {
  if constexpr (is_integer<A>) {
    const A quotient = total == int64_t(total) ? A(int64_t(total) / count) : total / count;
    return T(quotient - (floor && quotient * count > total));
  } else {
    return cast<T>(divided(total, count));
  }
}

}  // namespace paddle_ops
