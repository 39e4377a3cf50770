// Derivatives of every order of x[cell] * (the product of the cell's values), without division.
//
// With k directions, each factor v becomes v + e_1 dv_1 + ... + e_k dv_k, where every e_m squares
// to 0. A product of such factors has one coefficient for each subset of the directions, and that
// of the full set is the k-th derivative. A subset is a bit mask here.
#include <bit>

#include "ops/groups.h"

namespace paddle_ops {
namespace {

// `before` is the running product without this member.
template <class T>
struct Running {
  ELEMENTWISE void operator()(T& product, T& before, T value) const {
    before = product;
    product = times(product, value);
  }
};

// The same for a higher coefficient, which gains a * b from the lower ones.
template <class T>
struct RunningPlus {
  ELEMENTWISE void operator()(T& product, T& before, T value, T a, T b) const {
    before = product;
    product = plus(times(product, value), times(a, b));
  }
};

// The same as Running, joined with the product from the other end.
template <class T>
struct RunningOthers {
  ELEMENTWISE void operator()(T& product, T& others, T value, T rest) const {
    others = times(rest, product);
    product = times(product, value);
  }
};

template <class T>
struct MultiplyAdd {
  ELEMENTWISE void operator()(T& out, T a, T b, T c) const { out = plus(times(a, b), c); }
};

// Directions are stacked along a last dimension.
std::vector<Array> unstack(const std::optional<Tensor>& directions, const Buffer& like) {
  if (!directions) return {};
  Array all = input_like(*directions, like);
  require(all.rank() > 0 && all.size(-1) < 24, "directions need a last dimension of under 24");
  const int64_t count = all.size(-1), stride = all.stride(-1);
  all.sizes.pop_back();
  all.strides.pop_back();
  std::vector<Array> each(count, all);
  for (int64_t m = 0; m < count; ++m) each[m].data += m * stride;
  return each;
}

struct Factors {
  Factors(const Tensor& x_, const Tensor& values_, const std::optional<Tensor>& dx_,
          const std::optional<Tensor>& dvalues_)
      : x(input(x_)),
        values(input_like(values_, x)),
        dx(unstack(dx_, x)),
        dvalues(unstack(dvalues_, x)) {
    require(dx.size() == dvalues.size(), "dx and dvalues need equally many directions");
  }

  // `cells` is one more operand with an element for each cell.
  Groups groups(const Tensor& index, int64_t axis, const Array& cells) const {
    const Shape shape = loop_shape({x, cells, dx.empty() ? x : dx[0]});
    require(std::ssize(shape) == x.rank(), "an operand has more dimensions than x");
    return Groups(input(index), axis, shape, {&values, dvalues.empty() ? &values : &dvalues[0]});
  }

  Buffer x, values;
  std::vector<Array> dx, dvalues;
};

// Multiplies each cell's members into `start` + `dstart`, in order or `backwards`. Returns each
// coefficient as it was before each member, and leaves the last coefficient of the whole in `top`.
template <class T>
std::vector<Buffer> running_products(const Array& top, const Array& start,
                                     const std::vector<Array>& dstart, const Factors& factors,
                                     const Groups& groups, bool backwards) {
  const auto turned = [&](const Array& a) { return backwards ? a.flipped(groups.index.dim) : a; };
  const Index index{turned(groups.index.ids), groups.index.dim, groups.index.size};
  const Zero zero(sizeof(T));
  const Constant<T> one(cast<T>(1));
  std::vector<Buffer> before;
  for (uint32_t set = 0; set < 1u << factors.dvalues.size(); ++set) {
    const int first = std::countr_zero(set);
    const bool single = std::has_single_bit(set);
    copy(top, set == 0 ? start : single && !dstart.empty() ? dstart[first] : zero);
    before.push_back(output(groups.members, factors.x.tensor.scalar_type()));
    const Array out = turned(before[set]), values = turned(factors.values);
    if (set == 0) {
      scan(Running<T>{}, {through(top, index), out, values});
    } else if (single) {
      scan(RunningPlus<T>{},
           {through(top, index), out, values, turned(before[0]), turned(factors.dvalues[first])});
    } else {
      for (size_t m = first; m < factors.dvalues.size(); ++m) {
        if (!(set >> m & 1)) continue;
        const Array& so_far = int(m) == first ? static_cast<const Array&>(zero) : before[set];
        map(MultiplyAdd<T>{}, {before[set], before[set ^ 1u << m], factors.dvalues[m], so_far});
      }
      scan(RunningPlus<T>{}, {through(top, index), out, values, out, one});
    }
  }
  return before;
}

template <class T>
concept FullPrecision = Differentiable<T> && !is_half<T>;

// The derivative of the product along all the directions.
Tensor scatter_product_jvp(const Tensor& x, const Tensor& values, const std::optional<Tensor>& dx,
                           const std::optional<Tensor>& dvalues, const Tensor& index,
                           int64_t axis) {
  const DeviceScope scope(x.get());
  const Factors factors(x, values, dx, dvalues);
  const Groups groups = factors.groups(index, axis, factors.x);
  const Buffer out = output(groups.cells, x.scalar_type());
  dispatch_some(x.scalar_type(), [&]<FullPrecision T>() {
    running_products<T>(out, factors.x, factors.dx, factors, groups, false);
  });
  return out.tensor;
}

// The gradient of sum(grad * that derivative): for each factor, grad times all the others.
std::tuple<Tensor, Tensor> scatter_product_vjp(const Tensor& grad_, const Tensor& x,
                                               const Tensor& values,
                                               const std::optional<Tensor>& dx,
                                               const std::optional<Tensor>& dvalues,
                                               const Tensor& index_, int64_t axis) {
  const DeviceScope scope(x.get());
  const Factors factors(x, values, dx, dvalues);
  const Buffer grad = input_like(grad_, factors.x);
  const Groups groups = factors.groups(index_, axis, grad);
  const Buffer grad_x = output(groups.cells, x.scalar_type());
  std::vector<Buffer> before;
  dispatch_some(x.scalar_type(), [&]<FullPrecision T>() {
    before = running_products<T>(grad_x, factors.x, factors.dx, factors, groups, false);
    const Array& result = before.back();
    if (before.size() == 1) {
      const int64_t dim = groups.index.dim;
      const Index backwards{groups.index.ids.flipped(dim), dim, groups.index.size};
      copy(grad_x, grad);
      return scan(RunningOthers<T>{}, {through(grad_x, backwards), result.flipped(dim),
                                       factors.values.flipped(dim), result.flipped(dim)});
    }
    const auto after = running_products<T>(grad_x, grad, {}, factors, groups, true);
    const Zero zero(sizeof(T));
    for (size_t set = 0; set < after.size(); ++set) {
      const Array& so_far = set ? result : zero;
      map(MultiplyAdd<T>{}, {result, before[after.size() - 1 - set], after[set], so_far});
    }
  });
  return {grad_x.tensor, before.back().tensor};
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("scatter_product_jvp", TORCH_BOX(&scatter_product_jvp));
  m.impl("scatter_product_vjp", TORCH_BOX(&scatter_product_vjp));
}

}  // namespace paddle_ops
