// Derivatives of every order of x[cell] * (the product of the cell's values), without division.
//
// With k directions, each factor v becomes v + e_1 dv_1 + ... + e_k dv_k, where every e_m squares
// to 0. A product of such factors has one coefficient for each subset of the directions, and that
// of the full set is the k-th derivative. A subset is a bit mask here.
#include <bit>

#include "ops/product.h"

namespace paddle_ops {
namespace {

// `before` is the running product without this member.
template <class T>
struct Running {
  using Joins = Mul<T>;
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
  using Joins = Mul<T>;
  ELEMENTWISE void operator()(T& product, T& others, T value, T rest) const {
    others = times(rest, product);
    product = times(product, value);
  }
};

template <class T>
struct MultiplyAdd {
  ELEMENTWISE void operator()(T& out, T a, T b, T c) const { out = plus(times(a, b), c); }
};

// One direction of real factors, as in a gradient penalty, is worth a single scan each way, with
// both coefficients in its state.
template <class T>
struct alignas(8) Jet {
  T value, slope;
};

template <class T>
struct MulJets {
  using Acc = Jet<T>;
  ELEMENTWISE static Acc identity() { return {1, 0}; }
  ELEMENTWISE static Acc combine(Acc a, Acc b) {
    return {a.value * b.value, a.slope * b.value + a.value * b.slope};
  }
};

template <class T>
struct JetOf {
  static constexpr bool kMeetsAnyIndex = true;
  ELEMENTWISE Jet<T> operator()(T value, T direction) const { return {value, direction}; }
};

template <class T>
struct MakeJet {
  ELEMENTWISE void operator()(Jet<T>& out, T value, T direction) const { out = {value, direction}; }
};

template <class T>
struct Slope {
  ELEMENTWISE void operator()(T& out, Jet<T> jet) const { out = jet.slope; }
};

template <class T>
struct RunningJet {
  using Joins = MulJets<T>;
  ELEMENTWISE void operator()(Jet<T>& product, T& before, T& slope, T value, T direction) const {
    const Jet<T> old = product;
    before = old.value;
    slope = old.slope;
    product = MulJets<T>::combine(old, {value, direction});
  }
};

template <class T>
struct RunningOtherJets {
  using Joins = MulJets<T>;
  ELEMENTWISE void operator()(Jet<T>& product, T& others, T value, T direction, T rest,
                              T rest_slope) const {
    const Jet<T> old = product;
    others = MulJets<T>::combine(old, {rest, rest_slope}).slope;
    product = MulJets<T>::combine(old, {value, direction});
  }
};

// Directions are stacked along a last dimension.
std::vector<Array> unstack(const MaybeTensor& directions, const Buffer& like) {
  if (!directions) return {};
  const Array all = input_like(*directions, like);
  require(all.rank() > 0 && all.size(-1) > 0 && all.size(-1) < 16,
          "there are 1 to 15 directions, along a last dimension");
  std::vector<Array> each;
  for (int64_t m = 0; m < all.size(-1); ++m) each.push_back(all.selected(m));
  return each;
}

Factors factors_of(const Buffer& x, const Tensor& values, const MaybeTensor& dx,
                   const MaybeTensor& dvalues) {
  Factors factors{x, input_like(values, x), unstack(dx, x), unstack(dvalues, x)};
  require(factors.dx.size() == factors.dvalues.size(),
          "dx and dvalues need equally many directions");
  return factors;
}

// `cells` is one more operand with an element for each cell.
Groups groups_of(const Factors& factors, const Tensor& index, int64_t axis, const Array& cells) {
  const auto& [x, values, dx, dvalues] = factors;
  const Shape shape = loop_shape({x, cells, dx.empty() ? x : dx[0]});
  require(shape.size() == x.rank(), "an operand has more dimensions than x");
  return Groups(input(index), axis, shape,
                {values.sizes, (dvalues.empty() ? values : dvalues[0]).sizes});
}

// The coefficient of a set that a factor has no term for.
template <class T>
ELEMENTWISE T absent() {
  if constexpr (is_unbounded<T>) {
    return T::absent();
  } else {
    return T{};
  }
}

// Multiplies each cell's members into `start` + `dstart`, in order or `backwards`. Returns each
// coefficient as it was before each member, and leaves the last coefficient of the whole in `top`.
template <class T>
std::vector<Buffer> running_products(const Array& top, const Array& start,
                                     const std::vector<Array>& dstart, const Factors& factors,
                                     const Groups& groups, bool backwards) {
  const auto turned = [&](const Array& a) { return backwards ? a.flipped(groups.index.dim) : a; };
  const Index index = backwards ? groups.index.flipped() : groups.index;
  const Constant<T> zero(absent<T>()), one(cast<T>(1));
  std::vector<Buffer> before;
  for (uint32_t set = 0; set < 1u << factors.dvalues.size(); ++set) {
    const int first = std::countr_zero(set);
    const bool single = std::has_single_bit(set);
    copy(top, set == 0 ? start : single && !dstart.empty() ? dstart[first] : zero);
    before.push_back(scratch(groups.members, sizeof(T)));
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
Buffer jets_of(const Groups& groups, const Array& value, const Array& direction) {
  Buffer jets = scratch(groups.cells, sizeof(Jet<T>));
  map(MakeJet<T>{}, {jets, value, direction});
  return jets;
}

template <class T>
void tangent(const Array& out, const Factors& factors, const Groups& groups) {
  if constexpr (std::is_floating_point_v<T>) {
    if (factors.dx.size() == 1) {
      const Buffer jets = jets_of<T>(groups, factors.x, factors.dx[0]);
      accumulate<MulJets<T>>(JetOf<T>{},
                             {through(jets, groups.index), factors.values, factors.dvalues[0]});
      return map(Slope<T>{}, {out, jets});
    }
  }
  running_products<T>(out, factors.x, factors.dx, factors, groups, false);
}

// For each factor, `grad` times all the others.
template <class T>
void gradients(const Array& grad_x, const Array& out, const Array& grad, const Factors& factors,
               const Groups& groups) {
  const Index &forwards = groups.index, backwards = forwards.flipped();
  const auto back = [&](const Array& a) { return a.flipped(forwards.dim); };
  const Array& values = factors.values;
  if (factors.dx.empty()) {
    copy(grad_x, factors.x);
    scan(Running<T>{}, {through(grad_x, forwards), out, values});
    copy(grad_x, grad);
    return scan(RunningOthers<T>{},
                {through(grad_x, backwards), back(out), back(values), back(out)});
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (factors.dx.size() == 1) {
      const Buffer before = scratch(groups.members, sizeof(T));
      const Buffer jets = jets_of<T>(groups, factors.x, factors.dx[0]);
      const Array& directions = factors.dvalues[0];
      scan(RunningJet<T>{}, {through(jets, forwards), before, out, values, directions});
      map(MakeJet<T>{}, {jets, grad, Zero(sizeof(T))});
      scan(RunningOtherJets<T>{}, {through(jets, backwards), back(out), back(values),
                                   back(directions), back(before), back(out)});
      return map(Slope<T>{}, {grad_x, jets});
    }
  }
  const auto before = running_products<T>(grad_x, factors.x, factors.dx, factors, groups, false);
  const auto after = running_products<T>(grad_x, grad, {}, factors, groups, true);
  const Constant<T> zero(absent<T>());
  for (size_t set = 0; set < after.size(); ++set) {
    map(MultiplyAdd<T>{}, {out, before[after.size() - 1 - set], after[set], set ? out : zero});
  }
}

// A factor that does not move along a direction adds no term, even beside an infinite one.
template <class A, class T>
struct Direction {
  ELEMENTWISE A operator()(T x) const { return either(magnitude(x) == 0, absent<A>(), cast<A>(x)); }
};

// Operands and results of T's, as arrays of A's: themselves, or else copies.
template <class A, class T>
class InType {
 public:
  Array operand(const Array& array, bool is_direction = false) {
    if constexpr (std::is_same_v<A, T>) {
      return array;
    } else {
      const Array wide = memory_.emplace_back(scratch(array.sizes, sizeof(A)));
      is_direction ? map(Store<A, Direction<A, T>>{}, {wide, array})
                   : map(Convert<A, T>{}, {wide, array});
      return wide;
    }
  }

  Factors operands(const Factors& factors) {
    Factors result{operand(factors.x), operand(factors.values)};
    for (const Array& d : factors.dx) result.dx.push_back(operand(d, true));
    for (const Array& d : factors.dvalues) result.dvalues.push_back(operand(d, true));
    return result;
  }

  Array result(const Array& out) {
    return std::is_same_v<A, T> ? out : memory_.emplace_back(scratch(out.sizes, sizeof(A)));
  }

  static void store(const Array& out, const Array& result) {
    if constexpr (!std::is_same_v<A, T>) map(Convert<T, A>{}, {out, result});
  }

 private:
  std::vector<Buffer> memory_;
};

template <class T>
concept FullPrecision = Differentiable<T> && !is_half<T>;

// The derivative of the product along all the directions.
Tensor scatter_product_jvp(const Tensor& x, const Tensor& values, const MaybeTensor& dx,
                           const MaybeTensor& dvalues, const Tensor& index, int64_t axis) {
  const DeviceScope scope(x);
  const Factors factors = factors_of(input(x), values, dx, dvalues);
  const Groups groups = groups_of(factors, index, axis, factors.x);
  const Buffer out = output(groups.cells, x.scalar_type());
  dispatch_some(x.scalar_type(), [&]<FullPrecision T>() {
    if (tangent_by_division(out, factors, groups)) return;
    in_enough_range<T>([&]<class A>() {
      InType<A, T> in;
      const Array result = in.result(out);
      tangent<A>(result, in.operands(factors), groups);
      in.store(out, result);
    });
  });
  return out.tensor;
}

// The gradient of sum(grad * that derivative).
std::tuple<Tensor, Tensor> scatter_product_vjp(const Tensor& grad_, const Tensor& x,
                                               const Tensor& values, const MaybeTensor& dx,
                                               const MaybeTensor& dvalues, const Tensor& index,
                                               int64_t axis) {
  const DeviceScope scope(x);
  const Factors factors = factors_of(input(x), values, dx, dvalues);
  const Buffer grad = input_like(grad_, input(x));
  const Groups groups = groups_of(factors, index, axis, grad);
  const Buffer grad_x = output(groups.cells, x.scalar_type());
  const Buffer grad_values = output(groups.members, x.scalar_type());
  dispatch_some(x.scalar_type(), [&]<FullPrecision T>() {
    if (gradients_by_division(grad_x, grad_values, grad, factors, groups)) return;
    in_enough_range<T>([&]<class A>() {
      InType<A, T> in;
      const Array of_x = in.result(grad_x), of_values = in.result(grad_values);
      gradients<A>(of_x, of_values, in.operand(grad), in.operands(factors), groups);
      in.store(grad_x, of_x);
      in.store(grad_values, of_values);
    });
  });
  return {grad_x.tensor, grad_values.tensor};
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("scatter_product_jvp", TORCH_BOX(&scatter_product_jvp));
  m.impl("scatter_product_vjp", TORCH_BOX(&scatter_product_vjp));
}

}  // namespace paddle_ops
