// Scatter's derivative where it is a constant linear map: for every reduction but mul. The map
// (jvp) and its transpose (vjp) are each other's derivatives, so these two give every order.
#include "ops/scatter.h"

namespace paddle_ops {
namespace {

// The point at which max or min is differentiated.
struct Point {
  Array x, values, result;

  Point part(const Slab& cut) const { return {cut(x), cut(values), cut(result)}; }

  // How many of each cell's members equal its result.
  template <class T, class Count>
  Buffer count_winners(const Groups& groups) const {
    Buffer winners = filled<Count>(groups.cells, 0);
    groups.in_sorted_slabs([&](const Groups& slab, const Slab& cut) {
      slab.fold<Add<Count>>(IsWinner<T, Count>{}, cut(winners), nullptr, values,
                            through(result, groups.index));
    });
    return winners;
  }
};

// With no winner among the members, either x won or the cell was not named.
template <class T, class Count>
ELEMENTWISE bool self_wins(bool include_self, T x, T result, Count winners) {
  return (winners == 0) | (include_self & ties(x, result));
}

template <class T>
struct MeanOfWinners {
  bool include_self;
  ELEMENTWISE void operator()(T& out, T dx, T x, T result, Tally winners) const {
    const bool self = self_wins(include_self, x, result, winners.count);
    const double total = winners.sum + cast<double>(either(self, dx, T{}));
    out = cast<T>(total / (winners.count + (self ? 1.0 : 0.0)));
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
  ELEMENTWISE void operator()(T& out, T x, double alpha) const { out = scaled(x, alpha); }
};

template <class T>
struct TakeAway {
  using Joins = Later<T>;
  ELEMENTWISE void operator()(T& cell, T& taken) const {
    taken = cell;
    cell = T{};
  }
};

template <class T>
struct IfEqual {
  ELEMENTWISE void operator()(T& out, T x, int64_t a, int64_t b) const { out = a == b ? x : T{}; }
};

// Empty for the reductions that are linear themselves.
Point point_of(const ScatterOptions& options, const MaybeTensor& x, const MaybeTensor& values,
               const MaybeTensor& result, const Buffer& like) {
  require(options.reduce != Reduce::kMul, "mul has derivative operators of its own");
  require(options.selects() ? x && values && result : !x && !values && !result,
          "x, values and result go with max and min");
  if (!options.selects()) return {};
  const Point at{input_like(*x, like), input_like(*values, like), input_like(*result, like)};
  require(at.result.rank() == like.rank(), "result has the wrong rank");
  require_broadcasts(at.x.sizes, loop_shape({like, at.result}));
  return at;
}

Tensor scatter_jvp(const Tensor& dx_, const Tensor& dvalues_, const Tensor& index,
                   const MaybeTensor& x, const MaybeTensor& values, const MaybeTensor& result,
                   int64_t axis, Text reduce_, bool include_self, double alpha,
                   const MaybeTensor& scale, const MaybeTensor& plan) {
  const std::string reduce = take(reduce_);
  const DeviceScope scope(dx_);
  const ScalarType dtype = dx_.scalar_type();
  const ScatterOptions options = scatter_options(reduce, include_self, dtype, true, alpha, scale);
  const Buffer dx = input(dx_), dvalues = input_like(dvalues_, dx);
  const Point point = point_of(options, x, values, result, dx);
  Groups all(input(index), axis, loop_shape({dx, point.result}),
             {dvalues.sizes, point.values.sizes});
  const Buffer out = output(all.cells, dtype);
  if (!options.selects()) {
    all.adopt(plan);
    scatter(dtype, out, dx, all, dvalues, options);
    return out.tensor;
  }
  all.in_slabs([&](const Groups& groups, const Slab& cut) {
    const Point at = point.part(cut);
    const Buffer winners = filled(groups.cells, Tally{});
    dispatch_some(dtype, [&]<Floating T>() {
      accumulate<AddTally>(TallyOfWinner<T>{}, {through(winners, groups.index), cut(dvalues),
                                                at.values, through(at.result, groups.index)});
      map(MeanOfWinners<T>{include_self}, {cut(out), cut(dx), at.x, at.result, winners});
    });
  });
  return out.tensor;
}

// One call of the transpose. `grad_x` is also working memory, so only a sum goes without it.
struct Transpose {
  const Array& grad;
  const Groups& groups;
  const ScatterOptions& options;
  const Array& grad_x;
  const Array& grad_values;
  bool need_x, need_values;
  const Index& index = groups.index;

  void of_assign() const {
    if (!need_values) return fill_named(grad_x, grad, groups, Zero(grad.width));
    // Where loops cannot look, a scan would sort.
    if (mostly_loses() || (!kCanLook && !groups.is_sparse())) return to_last_members();
    copy(grad_x, grad);
    // From the back, the first member to reach a cell takes its gradient, and leaves none.
    dispatch_width(grad.width, [&]<class T>() {
      scan(TakeAway<T>{}, {through(grad_x, index.flipped()), grad_values.flipped(index.dim)});
    });
  }

  // Whether so many members are overwritten that it pays to visit only the others.
  bool mostly_loses() const {
    return kCanLook && !groups.is_empty() && index.length() / 8 >= index.size;
  }

  void to_last_members() const {
    const Buffer positions = positions_along(index), last = filled<int64_t>(groups.id_cells(), -1);
    if constexpr (kCanLook) {
      assign(last, index, positions);  // unlike a fold, it does not wait for the id before
    } else {
      accumulate<Max<int64_t>>(Itself<int64_t>{}, {through(last, index), positions});
    }
    dispatch_width(grad.width, [&]<class T>() {
      map(IfEqual<T>{}, {grad_x, grad, last, Constant<int64_t>(-1)});
      if (mostly_loses()) return to_only(last);
      map(IfEqual<T>{}, {grad_values, through(grad, index), through(last, index), positions});
    });
  }

  // Gives these members their cells' gradients. A cell without members has -1, the very last one,
  // and writes again what that gets anyway.
  void to_only(const Array& last) const {
    const Index winners{last, index.dim, index.length(), /*wrap=*/index.length()};
    const Buffer ids = scratch(last.sizes, index.ids.width),
                 won = scratch(groups.cells, grad.width);
    copy(ids, through(index.ids, winners));
    copy(won, through(grad, Index{ids, index.dim, index.size, index.wrap}));
    copy(grad_values, Zero(grad.width));
    assign(grad_values, winners, won);
  }

  template <class T>
  void of_sum_or_mean() const {
    const bool mean = options.reduce == Reduce::kMean;
    if (mean) {
      dispatch_count(index.length(), [&]<class Count>() {
        map(ShareOfMean<T, Count>{options.include_self},
            {grad_x, grad, groups.sizes(sizeof(Count))});
      });
    } else if (need_x) {
      copy(grad_x, grad);
    }
    if (need_values && !options.alpha) copy(grad_values, through(mean ? grad_x : grad, index));
    if (need_values && options.alpha) {
      map(Scale<T>{}, {grad_values, through(grad, index), *options.alpha});
    }
    if (need_x && !options.include_self) fill_named(grad_x, grad_x, groups, Zero(grad.width));
  }

  template <class T>
  void of_winners(const Point& at) const {
    const Buffer share = scratch(groups.cells, sizeof(T));
    dispatch_count(index.length(), [&]<class Count>() {
      map(ShareAmongWinners<T, Count>{options.include_self},
          {grad_x, share, grad, at.x, at.result, at.count_winners<T, Count>(groups)});
    });
    if (!need_values) return;
    map(ToWinner<T>{}, {grad_values, through(share, index), at.values, through(at.result, index)});
  }
};

// The gradients have the shapes of the cells and of the members, whatever was broadcast.
std::tuple<Tensor, Tensor> scatter_vjp(const Tensor& grad_, const Tensor& index,
                                       const MaybeTensor& x, const MaybeTensor& values,
                                       const MaybeTensor& result, int64_t axis, Text reduce_,
                                       bool include_self, double alpha, bool need_x,
                                       bool need_values, const MaybeTensor& scale,
                                       const MaybeTensor& plan) {
  const std::string reduce = take(reduce_);
  const DeviceScope scope(grad_);
  const ScalarType dtype = grad_.scalar_type();
  const ScatterOptions options = scatter_options(reduce, include_self, dtype, true, alpha, scale);
  const Buffer grad = input(grad_);
  const Point point = point_of(options, x, values, result, grad);
  Groups all(input(index), axis, loop_shape({grad, point.result}), {point.values.sizes});
  require(!plan || options.reduce != Reduce::kAssign, "assign takes no plan");
  all.adopt(plan);
  const bool uses_x = need_x || options.reduce != Reduce::kAdd;
  const Buffer grad_x = uses_x ? output(all.cells, dtype) : no_output(dtype);
  const Buffer grad_values = need_values ? output(all.members, dtype) : no_output(dtype);
  all.in_slabs([&](const Groups& groups, const Slab& cut) {
    const Array of_x = uses_x ? cut(grad_x) : Array();
    const Array of_values = need_values ? cut(grad_values) : Array();
    const Array of_result = cut(grad);
    const Transpose call{of_result, groups, options, of_x, of_values, need_x, need_values};
    if (options.selects()) {
      dispatch_some(dtype, [&]<Floating T>() { call.of_winners<T>(point.part(cut)); });
    } else if (options.reduce == Reduce::kAssign) {
      call.of_assign();
    } else {
      dispatch_some(dtype, [&]<Differentiable T>() { call.of_sum_or_mean<T>(); });
    }
  });
  return {need_x || !uses_x ? grad_x.tensor : no_output(dtype).tensor, grad_values.tensor};
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("scatter_jvp", TORCH_BOX(&scatter_jvp));
  m.impl("scatter_vjp", TORCH_BOX(&scatter_vjp));
}

}  // namespace paddle_ops
