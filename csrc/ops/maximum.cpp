// Elementwise maximum and minimum, and their derivative.
#include "ops/tensors.h"

namespace paddle_ops {
namespace {

// Whether `a` takes all of the derivative. A NaN beats any number.
template <bool kLargest, class T>
ELEMENTWISE bool beats(T a, T b) {
  const bool better = kLargest ? ordered(a) > ordered(b) : ordered(a) < ordered(b);
  return (better | is_nan(a)) & !is_nan(b);
}

// Term: the part of a gradient or a tangent that belongs to `mine`.
template <bool kLargest, class T>
struct Part {
  using A = Arithmetic<T>;
  ELEMENTWISE A operator()(T whole, T mine, T other) const {
    const A mine_or_shared = cast<A>(beats<kLargest>(other, mine) ? T{} : whole);
    return mine_or_shared * (ties(mine, other) ? A(0.5) : A(1));
  }
};

template <class P, class T>
struct BothSides {
  ELEMENTWISE void operator()(T& grad_x, T& grad_y, T grad, T x, T y) const {
    grad_x = cast<T>(P{}(grad, x, y));
    grad_y = cast<T>(P{}(grad, y, x));
  }
};

template <class P, class T>
struct Tangent {
  ELEMENTWISE void operator()(T& out, T dx, T dy, T x, T y) const {
    out = cast<T>(P{}(dx, x, y) + P{}(dy, y, x));
  }
};

// Calls f.operator()<Part, T>().
template <class F>
void dispatch_part(ScalarType dtype, bool largest, const F& f) {
  dispatch_some(dtype, [&]<Floating T>() {
    largest ? f.template operator()<Part<true, T>, T>()
            : f.template operator()<Part<false, T>, T>();
  });
}

template <class C>
struct Choose : Combine<C> {
  static constexpr bool kHasWeights = true;
};

void choose(const Buffer& out, const Array& x, const Array& y, bool largest) {
  // Loops look for one value for each row in the last operand.
  if (!x.stride(-1) && y.stride(-1)) return choose(out, y, x, largest);
  dispatch_some(out.tensor.scalar_type(), [&]<Ordered T>() {
    largest ? map(Choose<Max<T>>{}, {out, x, y}) : map(Choose<Min<T>>{}, {out, x, y});
  });
}

Tensor maximum(const Tensor& x_, const Tensor& y_, bool largest) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_), y = input_like(y_, x);
  const Buffer out = output_like(loop_shape({x, y}), x_.scalar_type(), {&x, &y});
  choose(out, x, y, largest);
  return out.tensor;
}

void maximum_into(const Tensor& out_, const Tensor& x_, const Tensor& y_, bool largest) {
  const DeviceScope scope(out_);
  const Buffer out = target(out_, loop_shape({input(x_), input(y_)}), input(x_));
  const auto safe = [&](Buffer a) { return same_elements(out, a) ? a : apart_from(out, a); };
  choose(out, safe(input(x_)), safe(input_like(y_, out)), largest);
}

Tensor maximum_jvp(const Tensor& dx_, const Tensor& dy_, const Tensor& x_, const Tensor& y_,
                   bool largest) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_), y = input_like(y_, x);
  const Buffer dx = input_like(dx_, x), dy = input_like(dy_, x);
  require_broadcasts(dx.sizes, x.sizes);
  require_broadcasts(dy.sizes, y.sizes);
  const Buffer out = output_like(loop_shape({x, y}), x_.scalar_type(), {&x, &y});
  dispatch_part(x_.scalar_type(), largest,
                [&]<class P, class T>() { map(Tangent<P, T>{}, {out, dx, dy, x, y}); });
  return out.tensor;
}

// Each gradient has its operand's shape. A broadcast side is summed as it is computed.
std::tuple<Tensor, Tensor> maximum_vjp(const Tensor& grad_, const Tensor& x_, const Tensor& y_,
                                       bool largest, bool need_x, bool need_y) {
  const DeviceScope scope(x_);
  const ScalarType dtype = x_.scalar_type();
  const Buffer x = input(x_), y = input_like(y_, x), grad = input_like(grad_, x);
  const Shape shape = loop_shape({x, y});
  require(grad.sizes == shape, "grad does not have the result's shape");
  const Buffer grad_x = need_x ? output_like(x.sizes, dtype, {&x}) : no_output(dtype);
  const Buffer grad_y = need_y ? output_like(y.sizes, dtype, {&y}) : no_output(dtype);
  const auto is_whole = [&](const Array& side) { return numel(side.sizes) == numel(shape); };
  dispatch_part(dtype, largest, [&]<class P, class T>() {
    if (need_x && need_y && is_whole(x) && is_whole(y)) {
      return map(BothSides<P, T>{}, {grad_x, grad_y, grad, x, y});
    }
    const auto side = [&](const Array& out, const Array& mine, const Array& other) {
      if (is_whole(mine)) return map(Store<T, P>{}, {out, grad, mine, other});
      reduce<AddFor<T>>(P{}, Convert<T, double>{}, {out, grad, mine, other});
    };
    if (need_x) side(grad_x, x, y);
    if (need_y) side(grad_y, y, x);
  });
  return {grad_x.tensor, grad_y.tensor};
}

template <class T>
concept NarrowInteger = is_integer<T> && sizeof(T) < 8;

// An int64 operand in a narrower integer dtype, which must hold it.
Tensor checked_cast(const Tensor& x_, ScalarType dtype) {
  const DeviceScope scope(x_);
  require(x_.scalar_type() == ScalarType::Long && dtype != ScalarType::Bool,
          "the cast is from int64 to a narrower integer");
  const Buffer x = input(x_), out = output(x.sizes, dtype);
  dispatch_some(dtype, [&]<NarrowInteger T>() {
    // The values of T are the ids of an axis, which back ends know how to check.
    using Limits = std::numeric_limits<T>;
    try {
      check(Index{x, -1, int64_t(Limits::max()) + 1, -int64_t(Limits::min())});
    } catch (const std::out_of_range&) {
      require(false, "the result's dtype cannot hold a 0-d operand that wins");
    }
    map(Convert<T, int64_t>{}, {out, x});
  });
  return out.tensor;
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("maximum", TORCH_BOX(&maximum));
  m.impl("checked_cast", TORCH_BOX(&checked_cast));
  m.impl("maximum_into", TORCH_BOX(&maximum_into));
  m.impl("maximum_jvp", TORCH_BOX(&maximum_jvp));
  m.impl("maximum_vjp", TORCH_BOX(&maximum_vjp));
}

}  // namespace paddle_ops
