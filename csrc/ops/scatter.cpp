#include "ops/scatter.h"

namespace paddle_ops {
namespace {

template <class T, class Count>
struct IfNamed {
  ELEMENTWISE void operator()(T& out, T named, T x, Count count) const { out = count ? named : x; }
};

// Sets the named cells to `named`, which has one value for each cell, and the others to x.
void select_named(const Array& out, const Array& x, const Groups& groups, Operand named) {
  dispatch_width(out.width, [&]<class T>() {
    dispatch_count(groups.index.length(), [&]<class Count>() {
      map(IfNamed<T, Count>{}, {out, named, x, groups.sizes<Count>()});
    });
  });
}

void run_assign(const Array& out, const Array& x, const Groups& groups, const Array& values) {
  const Index& index = groups.index;
  if (!groups.shares_ids() || index.length() < 2 * index.size) {
    copy_unless_same(out, x);
    return assign(out, index, values);
  }
  // Most rows would be overwritten: find the last of each cell, and read only that.
  const Buffer last = filled<int64_t>(groups.id_cells(), 0);
  assign(last, index, positions_along(index));
  select_named(out, x, groups, through(values, Index{last, index.dim, index.length()}));
}

template <class T>
void run(const Array& out, const Array& x, const Groups& groups, const Array& values,
         const ScatterOptions& options) {
  if (options.reduce == Reduce::kAssign) return run_assign(out, x, groups, values);
  const Scatter<T, Itself<T>> call{out, x, groups, options, {}, {values}};
  switch (options.reduce) {
    case Reduce::kAdd:
      return call.run_add();
    case Reduce::kMul:
      return call.run_mul();
    case Reduce::kMean:
      return call.run_mean();
    default:
      if constexpr (Ordered<T>) call.run_extreme();
  }
}

Tensor scatter_op(const Tensor& x_, const Tensor& index, const Tensor& values_, int64_t axis,
                  Text reduce_, bool include_self, double alpha, bool signed_ids, bool floor,
                  const MaybeTensor& scale) {
  const std::string reduce = take(reduce_);
  const DeviceScope scope(x_);
  const Buffer x = input(x_), values = input_like(values_, x);
  const Groups groups(input(index), axis, x.sizes, {values.sizes}, signed_ids);
  const Buffer out = output(groups.cells, x_.scalar_type());
  scatter(out, x, groups, values,
          scatter_options(reduce, include_self, x_.scalar_type(), floor, alpha, scale));
  return out.tensor;
}

void scatter_into(const Tensor& out_, const Tensor& x_, const Tensor& index, const Tensor& values_,
                  int64_t axis, Text reduce_, bool include_self, double alpha, bool signed_ids,
                  bool floor, const MaybeTensor& scale) {
  const std::string reduce = take(reduce_);
  const DeviceScope scope(out_);
  const Buffer out = target(out_, input(x_).sizes, input(x_));
  Buffer x = input(x_);
  if (!same_elements(out, x)) x = apart_from(out, std::move(x));
  const Buffer values = apart_from(out, input_like(values_, x));
  const Groups groups(apart_from(out, input(index)), axis, x.sizes, {values.sizes}, signed_ids);
  require(groups.cells == out.sizes, "out does not have the result's shape");
  check(groups.index);
  scatter(out, x, groups, values,
          scatter_options(reduce, include_self, x_.scalar_type(), floor, alpha, scale));
}

Tensor gather_vjp(const Tensor& grad_, const Tensor& index, int64_t axis, const Ints& shape) {
  const DeviceScope scope(grad_);
  const Buffer grad = input(grad_);
  const Groups groups(input(index), axis, shape);
  require_broadcasts(grad.sizes, groups.members);
  const Buffer out = output(shape, grad_.scalar_type());
  scatter(out, Zero(out.width), groups, grad, {parse_reduce("add", grad_.scalar_type())});
  return out.tensor;
}

}  // namespace

void fill_named(const Array& out, const Array& x, const Groups& groups, const Array& constant) {
  if (groups.shares_ids() && !groups.is_sparse()) return select_named(out, x, groups, constant);
  copy_unless_same(out, x);
  assign(out, groups.index, constant);
}

ScatterOptions scatter_options(const std::string& name, bool include_self, ScalarType dtype,
                               bool floor, double alpha, const MaybeTensor& scale) {
  const Reduce reduce = parse_reduce(name, dtype);
  require(reduce != Reduce::kAll && reduce != Reduce::kAny, "the reduction is unknown");
  dispatch(dtype, [&]<class T>() {
    require(Ordered<T> || (reduce != Reduce::kMax && reduce != Reduce::kMin),
            "complex numbers have no order");
    require((alpha == 1 && !scale) || (reduce == Reduce::kAdd && Differentiable<T>),
            "alpha is for floating or complex sums");
  });
  ScatterOptions options{reduce, include_self && reduce != Reduce::kAssign, floor};
  if (scale) {
    require(alpha == 1 && scale->dim() == 0 && scale->scalar_type() == ScalarType::Double,
            "scale is a 0-d float64 tensor in place of alpha");
    options.alpha = copy_of(input(*scale));  // which no write can reach
  } else if (alpha != 1) {
    options.alpha = filled(Shape(), alpha);
  }
  return options;
}

void scatter(const Buffer& out, const Array& x, const Groups& groups, const Array& values,
             const ScatterOptions& options) {
  if (groups.is_empty()) return copy_unless_same(out, x);
  dispatch(out.tensor.scalar_type(), [&]<class T>() {
    if (out.sizes != groups.cells) return run<T>(out, x, groups, values, options);
    groups.in_slabs([&](const Groups& part, const auto& cut) {
      run<T>(cut(out), cut(x), part, cut(values), options);
    });
  });
}

REGISTER_KERNELS(m) {
  m.impl("scatter", TORCH_BOX(&scatter_op));
  m.impl("scatter_into", TORCH_BOX(&scatter_into));
  m.impl("gather_vjp", TORCH_BOX(&gather_vjp));
}

}  // namespace paddle_ops
