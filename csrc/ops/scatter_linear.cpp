// Scatter's derivative where it is a constant linear map: for every reduction but mul. The map
// (jvp) and its transpose (vjp) are each other's derivatives, so these two give every order.
#include "ops/groups.h"

namespace paddle_ops {
namespace {

using MaybeTensor = std::optional<Tensor>;

// The point at which max or min is differentiated.
struct Point {
  Point(const MaybeTensor& x, const MaybeTensor& values, const MaybeTensor& result,
        const Buffer& like)
      : x(needed(x, like)), values(needed(values, like)), result(needed(result, like)) {}

  static Buffer needed(const MaybeTensor& tensor, const Buffer& like) {
    require(tensor.has_value(), "max and min need x, values and result");
    return input_like(*tensor, like);
  }

  void require_fits(const Groups& groups) const {
    require_broadcasts(x, groups.cells);
    require_broadcasts(result, groups.cells);
  }

  // How many of each cell's members equal its result.
  template <class T, class Count>
  Buffer count_winners(const Groups& groups) const {
    Buffer winners = filled<Count>(groups.cells, 0);
    accumulate<Add<Count>>(IsWinner<T, Count>{},
                           {through(winners, groups.index), values, through(result, groups.index)});
    return winners;
  }

  Buffer x, values, result;
};

// With no winner among the members, either x won or the cell was not named.
template <class T, class Count>
ELEMENTWISE bool self_wins(bool include_self, T x, T result, Count winners) {
  return (winners == 0) | (include_self & ties(x, result));
}

template <class T, class Count>
struct MeanOfWinners {
  bool include_self;
  ELEMENTWISE void operator()(T& out, T dx, double total, T x, T result, Count winners) const {
    const bool self = self_wins(include_self, x, result, winners);
    out = cast<T>(divided(total + cast<double>(self ? dx : T{}), Count(winners + self)));
  }
};

template <class T, class Count>
struct ShareAmongWinners {
  bool include_self;
  ELEMENTWISE void operator()(T& grad_x, T& share, T grad, T x, T result, Count winners) const {
    const bool self = self_wins(include_self, x, result, winners);
    const T each = divided(grad, Count(winners + self));
    share = each;
    grad_x = self ? each : T{};
  }
};

template <class T, class Count>
struct ShareOfMean {
  bool include_self;
  ELEMENTWISE void operator()(T& share, T grad, Count count) const {
    share = divided(grad, Count(count + (include_self | !count)));
  }
};

template <class T>
struct Scale {
  double alpha;
  ELEMENTWISE void operator()(T& out, T x) const { out = scaled(x, alpha); }
};

template <class T>
struct TakeAway {
  ELEMENTWISE void operator()(T& cell, T& taken, T left) const {
    taken = cell;
    cell = left;
  }
};

bool selects(const ScatterOptions& options) {
  require(options.reduce != Reduce::kMul, "mul has derivative operators of its own");
  return options.reduce == Reduce::kMax || options.reduce == Reduce::kMin;
}

Tensor scatter_jvp(const Tensor& dx_, const Tensor& dvalues_, const Tensor& index,
                   const MaybeTensor& x, const MaybeTensor& values, const MaybeTensor& result,
                   int64_t axis, const std::string& reduce, bool include_self, double alpha) {
  const DeviceScope scope(dx_.get());
  const ScalarType dtype = dx_.scalar_type();
  const ScatterOptions options = scatter_options(reduce, include_self, alpha, dtype);
  const Buffer dx = input(dx_), dvalues = input_like(dvalues_, dx);
  if (!selects(options)) {
    const Groups groups(input(index), axis, dx.sizes, {&dvalues});
    const Buffer out = output(groups.cells, dtype);
    scatter(out, dx, groups, dvalues, options);
    return out.tensor;
  }
  const Point at(x, values, result, dx);
  const Groups groups(input(index), axis, loop_shape({dx, at.result}), {&dvalues, &at.values});
  at.require_fits(groups);
  const Buffer out = output(groups.cells, dtype), total = filled(groups.cells, 0.0);
  dispatch_some(dtype, [&]<Floating T>() {
    accumulate<Add<double>>(OfWinner<T>{}, {through(total, groups.index), dvalues, at.values,
                                            through(at.result, groups.index)});
    dispatch_count(groups.index.length(), [&]<class Count>() {
      map(MeanOfWinners<T, Count>{include_self},
          {out, dx, total, at.x, at.result, at.count_winners<T, Count>(groups)});
    });
  });
  return out.tensor;
}

// One call of the transpose. `grad_x` is also working memory, so it is null only if unused.
struct Transpose {
  const Buffer& grad;
  const Groups& groups;
  const ScatterOptions& options;
  const Array* grad_x;
  const Array* grad_values;
  const Index& index = groups.index;

  void of_assign() const {
    copy(*grad_x, grad);
    if (!grad_values) return assign(*grad_x, index, Zero(grad.width));
    // From the back, the first member to reach a cell takes its gradient, and leaves none.
    const Index backwards{index.ids.flipped(index.dim), index.dim, index.size};
    dispatch_width(grad.width, [&]<class T>() {
      scan(TakeAway<T>{},
           {through(*grad_x, backwards), grad_values->flipped(index.dim), Zero(grad.width)});
    });
  }

  template <class T>
  void of_mean() const {
    dispatch_count(index.length(), [&]<class Count>() {
      map(ShareOfMean<T, Count>{options.include_self}, {*grad_x, grad, groups.sizes<Count>()});
    });
    if (grad_values) copy(*grad_values, through(*grad_x, index));
  }

  template <class T>
  void of_add() const {
    if (grad_x) copy(*grad_x, grad);
    if (!grad_values) return;
    if (options.alpha == 1) return copy(*grad_values, through(grad, index));
    map(Scale<T>{options.alpha}, {*grad_values, through(grad, index)});
  }

  template <class T>
  void of_winners(const Point& at) const {
    const Buffer share = scratch(groups.cells, sizeof(T));
    dispatch_count(index.length(), [&]<class Count>() {
      map(ShareAmongWinners<T, Count>{options.include_self},
          {*grad_x, share, grad, at.x, at.result, at.count_winners<T, Count>(groups)});
    });
    if (!grad_values) return;
    map(ToWinner<T>{}, {*grad_values, through(share, index), at.values, through(at.result, index)});
  }
};

// The gradients have the shapes of the cells and of the members, whatever was broadcast.
std::tuple<Tensor, Tensor> scatter_vjp(const Tensor& grad_, const Tensor& index,
                                       const MaybeTensor& x, const MaybeTensor& values,
                                       const MaybeTensor& result, int64_t axis,
                                       const std::string& reduce, bool include_self, double alpha,
                                       bool need_x, bool need_values) {
  const DeviceScope scope(grad_.get());
  const ScalarType dtype = grad_.scalar_type();
  const ScatterOptions options = scatter_options(reduce, include_self, alpha, dtype);
  const Buffer grad = input(grad_);
  std::optional<Point> at;
  if (selects(options)) at.emplace(x, values, result, grad);
  const Groups groups =
      at ? Groups(input(index), axis, loop_shape({grad, at->result}), {&at->values})
         : Groups(input(index), axis, grad.sizes);
  if (at) at->require_fits(groups);

  const bool uses_x = need_x || options.reduce != Reduce::kAdd;
  const Buffer grad_x = uses_x ? output(groups.cells, dtype) : no_output(dtype);
  const Buffer grad_values = need_values ? output(groups.members, dtype) : no_output(dtype);
  const Transpose call{grad, groups, options, uses_x ? &grad_x : nullptr,
                       need_values ? &grad_values : nullptr};
  if (at) {
    dispatch_some(dtype, [&]<Floating T>() { call.of_winners<T>(*at); });
  } else if (options.reduce == Reduce::kAssign) {
    call.of_assign();
  } else {
    dispatch_some(dtype, [&]<Differentiable T>() {
      options.reduce == Reduce::kMean ? call.of_mean<T>() : call.of_add<T>();
    });
    if (need_x && !include_self) {
      scatter(grad_x, grad_x, groups, Zero(grad.width), {Reduce::kAssign});
    }
  }
  return {need_x || !uses_x ? grad_x.tensor : no_output(dtype).tensor, grad_values.tensor};
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("scatter_jvp", TORCH_BOX(&scatter_jvp));
  m.impl("scatter_vjp", TORCH_BOX(&scatter_vjp));
}

}  // namespace paddle_ops
