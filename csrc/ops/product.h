// What products and their derivatives share.
#pragma once

#include "core/unbounded.h"
#include "ops/groups.h"

namespace paddle_ops {

// Calls f.operator()<A>() with ever wider types A, from `First` on, until the partial products of
// T's stay in range. A back end that cannot look at that starts with the last, which has no bounds.
template <class T, class First = Arithmetic<T>, class F>
void in_enough_range(const F& f) {
  if constexpr (kCanLook) {
    // What underflows float64 is far below the range of any narrower result.
    constexpr bool kIsWide = std::is_same_v<First, Wide<T>>;
    constexpr bool kMayUnderflow = kIsWide && !std::is_same_v<T, Wide<T>>;
    if (stays_in_range([&] { f.template operator()<First>(); }, kMayUnderflow)) return;
    if constexpr (!kIsWide) return in_enough_range<T, Wide<T>>(f);
  }
  f.template operator()<Unbounded<Wide<T>>>();
}

// The product is x[cell] * (the cell's values). Each direction has a part for x and one for values.
struct Factors {
  Array x, values;
  std::vector<Array> dx, dvalues;
};

// Whether `result` holds the answers, from a division that was exact enough. It is tried only for
// real factors that all meet in one cell along the axis, and only by back ends that can look.
bool tangent_by_division(const Buffer& result, const Factors& factors, const Groups& groups);
bool gradients_by_division(const Array& grad_x, const Buffer& grad_values, const Array& grad,
                           const Factors& factors, const Groups& groups);

}  // namespace paddle_ops
