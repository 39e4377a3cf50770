// The first two derivatives of a product along an axis, where running products would be serial.
//
// The product of all factors but v is P / v, where P leaves out the zeros, which are counted. Along
// a direction d it changes by that times the sum of the other factors' d / v.
#include "ops/product.h"

namespace paddle_ops {
namespace {

template <class T>
struct UnlessZero {
  ELEMENTWISE T operator()(T v) const { return either(v == 0, T(1), v); }
};

template <class T>
struct IsZero {
  ELEMENTWISE int32_t operator()(T v) const { return v == 0; }
};

// A sum with its largest term apart, so that taking out any one term cancels nothing.
struct SplitSum {
  double largest, rest;

  ELEMENTWISE double total() const { return largest + rest; }
  ELEMENTWISE double without(double term) const {
    return either(term == largest, rest, rest - term + largest);
  }
};

struct AddSplit {
  using Acc = SplitSum;
  ELEMENTWISE static Acc identity() { return {0, 0}; }
  ELEMENTWISE static Acc combine(Acc a, Acc b) {
    const bool swap = magnitude(b.largest) > magnitude(a.largest);
    return {either(swap, b.largest, a.largest),
            a.rest + b.rest + either(swap, a.largest, b.largest)};
  }
};

template <class T>
struct Ratio {
  ELEMENTWISE double operator()(T v, T d) const { return d * (1.0 / v); }
};

template <class T>
struct SplitRatio {
  ELEMENTWISE SplitSum operator()(T v, T d) const { return {Ratio<T>{}(v, d), 0}; }
};

template <class T>
struct Tangent {
  ELEMENTWISE void operator()(T& out, double product, double ratios, T x, T dx) const {
    out = product * (x * ratios + dx);
  }
};

// `share` is what each factor divides.
template <class T>
struct GradientOfCell {
  ELEMENTWISE void operator()(T& grad_x, double& share, double product, int32_t zeros, T x,
                              T grad) const {
    grad_x = either(zeros, 0.0, product * grad);
    share = product * grad * x;
  }
};

template <class T>
struct GradientOfFactor {
  ELEMENTWISE void operator()(T& out, T v, double share, int32_t zeros) const {
    out = either(zeros > (v == 0), T(0), T(share / UnlessZero<T>{}(v)));
  }
};

// A factor's result is (share * the others' ratios + offset) / v.
template <class T>
struct SlopeOfCell {
  ELEMENTWISE void operator()(T& grad_x, double& share, double& offset, double product,
                              SplitSum ratios, T x, T dx, T grad) const {
    grad_x = product * grad * ratios.total();
    share = product * grad * x;
    offset = product * grad * dx;
  }
};

template <class T>
struct SlopeOfFactor {
  ELEMENTWISE void operator()(T& out, T v, T d, double share, double offset,
                              SplitSum ratios) const {
    out = (share * ratios.without(Ratio<T>{}(v, d)) + offset) * (1.0 / v);
  }
};

template <class C, class Term, class... Inputs>
Buffer folded(const Groups& groups, const Term& term, const Inputs&... inputs) {
  using Acc = typename C::Acc;
  Buffer cells = scratch(groups.cells, sizeof(Acc));
  reduce<C>(term, Convert<Acc, Acc>{}, {cells, inputs...});
  return cells;
}

// Calls f.operator()<T>(P, the number of zeros) if division may do, and returns whether it did.
template <class F>
bool by_division(ScalarType dtype, const Factors& factors, const Groups& groups, const F& f) {
  bool is_done = false;
  if constexpr (kCanLook) {
    if (groups.index.size != 1 || groups.is_empty() || groups.index.length() >= INT32_MAX ||
        factors.values.sizes != groups.members || factors.dx.size() > 1) {
      return false;
    }
    check(groups.index);
    dispatch(dtype, [&]<class T>() {
      if constexpr (std::is_floating_point_v<T>) {
        const Buffer zeros = folded<Add<int32_t>>(groups, IsZero<T>{}, factors.values);
        if (!factors.dx.empty() && !is_within(zeros, 0)) return;
        const auto attempt = [&] {
          const Buffer product = folded<Mul<double>>(groups, UnlessZero<T>{}, factors.values);
          is_done = is_finite<double>(product) && f.template operator()<T>(product, zeros);
        };
        is_done = stays_in_range(attempt, /*may_underflow=*/sizeof(T) == 4) && is_done;
      }
    });
  }
  return is_done;
}

}  // namespace

bool tangent_by_division(const Buffer& result, const Factors& factors, const Groups& groups) {
  if (factors.dx.empty()) return false;
  const auto run = [&]<class T>(const Array& product, const Array&) {
    const Buffer ratios =
        folded<Add<double>>(groups, Ratio<T>{}, factors.values, factors.dvalues[0]);
    map(Tangent<T>{}, {result, product, ratios, factors.x, factors.dx[0]});
    return is_finite<T>(result);
  };
  return by_division(result.tensor.scalar_type(), factors, groups, run);
}

bool gradients_by_division(const Array& grad_x, const Buffer& grad_values, const Array& grad,
                           const Factors& factors, const Groups& groups) {
  const Array &x = factors.x, &values = factors.values;
  const auto run = [&]<class T>(const Array& product, const Array& zeros) {
    const Buffer share = scratch(groups.cells, 8);
    if (factors.dx.empty()) {
      map(GradientOfCell<T>{}, {grad_x, share, product, zeros, x, grad});
      if (!is_finite<double>(share)) return false;
      map(GradientOfFactor<T>{}, {grad_values, values, share, zeros});
      return true;
    }
    const Array& directions = factors.dvalues[0];
    const Buffer ratios = folded<AddSplit>(groups, SplitRatio<T>{}, values, directions);
    const Buffer offset = scratch(groups.cells, 8);
    map(SlopeOfCell<T>{}, {grad_x, share, offset, product, ratios, x, factors.dx[0], grad});
    if (!is_finite<T>(grad_x) || !is_finite<double>(share) || !is_finite<double>(offset))
      return false;
    map(SlopeOfFactor<T>{}, {grad_values, values, directions, share, offset, ratios});
    return true;
  };
  return by_division(grad_values.tensor.scalar_type(), factors, groups, run);
}

}  // namespace paddle_ops
