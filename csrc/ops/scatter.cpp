#include "ops/groups.h"

namespace paddle_ops {
namespace {

// In these, `count` is a cell's number of members. A cell without any keeps x.

template <class T, class Count>
struct IfNamed {
  ELEMENTWISE void operator()(T& out, T named, T x, Count count) const { out = count ? named : x; }
};

template <class C, class T, class Count>
struct Finish {
  using Acc = typename C::Acc;
  bool include_self;
  double alpha;
  ELEMENTWISE void operator()(T& out, T x, Acc acc, Count count) const {
    if constexpr (std::is_same_v<C, Add<Wide<T>>>) acc = scaled(acc, alpha);
    const T result = cast<T>(C::combine(include_self ? cast<Acc>(x) : C::identity(), acc));
    out = either(count, result, x);
  }
};

template <class T, class Count>
struct FinishMean {
  using Acc = MeanAcc<T>;
  bool include_self;
  ELEMENTWISE void operator()(T& out, T x, Acc acc, Count count) const {
    const Acc total = plus(include_self ? cast<Acc>(x) : Add<Acc>::identity(), acc);
    const T result = mean_of<T>(total, Count(count + (include_self | !count)), true);
    out = either(count, result, x);
  }
};

template <class T>
struct TallyOf {
  ELEMENTWISE Tally operator()(T x) const { return {cast<double>(x), 1}; }
};

template <class T>
struct FinishTally {
  FinishMean<T, double> finish;
  ELEMENTWISE void operator()(T& out, T x, Tally tally) const { finish(out, x, tally.re, tally.im); }
};

void copy_unless_same(const Array& out, const Array& x) {
  if (!same_elements(out, x)) copy(out, x);
}

// Sets the named cells to `named`, which has one value for each cell, and the others to x.
void select_named(const Array& out, const Array& x, const Groups& groups, Operand named) {
  dispatch_width(out.width, [&]<class T>() {
    dispatch_count(groups.index.length(), [&]<class Count>() {
      map(IfNamed<T, Count>{}, {out, named, x, groups.sizes<Count>()});
    });
  });
}

// One call, on its way to the right strategy.
struct Scatter {
  const Array& out;
  const Array& x;
  const Groups& groups;
  const Array& values;
  const ScatterOptions& options;
  const Index& index = groups.index;

  // Whether `out` has a cell of its own for each position off the axis. It has, except in the
  // gradient of a gather that broadcast its array.
  bool has_all_cells() const { return out.sizes == groups.cells; }

  void run_assign() const {
    if (!groups.shares_ids() || index.length() < 2 * index.size) {
      copy_unless_same(out, x);
      return assign(out, index, values);
    }
    // Most rows would be overwritten: find the last of each cell, and read only that.
    const Buffer last = filled<int64_t>(groups.id_cells(), 0);
    assign(last, index, positions_along(index));
    select_named(out, x, groups, through(values, Index{last, index.dim, index.length()}));
  }

  // The output's own elements are the accumulators.
  template <class C>
  void run_direct() const {
    using T = typename C::Acc;
    if (options.include_self) {
      copy_unless_same(out, x);
    } else {
      fill_named(out, x, groups, Constant<T>(C::identity()));
    }
    accumulate<C>(Itself<T>{}, {through(out, index), values});
  }

  // Accumulators are wider than the output. make.operator()<Count>() gives the last formula.
  template <class C, class T, class Make>
  void run_wide(bool needs_counts, const Make& make) const {
    if (groups.is_sparse() && has_all_cells()) {
      return run_on_named_cells([&](const Scatter& s) { s.run_wide<C, T>(needs_counts, make); });
    }
    const Buffer acc = filled(out.sizes, C::identity());
    accumulate<C>(Itself<T>{}, {through(acc, index), values});
    if (!needs_counts) {
      return map(make.template operator()<int32_t>(), {out, x, acc, Constant<int32_t>(1)});
    }
    dispatch_count(index.length(), [&]<class Count>() {
      map(make.template operator()<Count>(), {out, x, acc, groups.sizes<Count>()});
    });
  }

  // Keeps the cost in proportion to the index: each group gets a temporary cell at the position of
  // its last member, which is also the one that wins when they are written back.
  template <class F>
  void run_on_named_cells(const F& run) const {
    const Buffer last = scratch(groups.id_cells(), 8, /*sparse=*/true);
    assign(last, index, positions_along(index));
    const Buffer ids = scratch(index.ids.sizes, 8), named = scratch(groups.members, out.width);
    copy(ids, through(last, index));
    copy(named, through(x, index));
    run(Scatter{named, named, Groups(ids, index.dim, named.sizes), values, options});
    copy_unless_same(out, x);
    assign(out, index, named);
  }

  template <class C, class T>
  void run_widened() const {
    run_wide<C, T>(!options.include_self || options.alpha != 1, [&]<class Count>() {
      return Finish<C, T, Count>{options.include_self, options.alpha};
    });
  }

  template <class T>
  void run_add() const {
    if constexpr (is_integer<T>) {
      run_direct<Add<T>>();
    } else if (options.alpha != 1) {
      run_widened<Add<Wide<T>>, T>();
    } else if constexpr (std::is_same_v<T, Wide<T>>) {
      run_direct<Add<T>>();
    } else {
      const int64_t lanes_per_cell = numel(groups.cells) / numel(out.sizes);
      const int64_t terms = longest_sum(index, numel(groups.members)) * lanes_per_cell;
      if (terms > kShortSum) return run_widened<Add<Wide<T>>, T>();
      // A single addition rounds once in any type.
      if (is_half<T> && terms > 1) {
        if constexpr (is_half<T>) run_widened<Add<float>, T>();
      } else {
        run_direct<Add<T>>();
      }
    }
  }

  template <class T>
  void run_mean() const {
    if constexpr (Floating<T>) {
      // Where counting would take a second pass as long as the first, do both in one.
      if (!groups.shares_ids() && index.length() >= 4 * index.size) {
        const Buffer tally = filled(out.sizes, Add<Tally>::identity());
        accumulate<Add<Tally>>(TallyOf<T>{}, {through(tally, index), values});
        return map(FinishTally<T>{{options.include_self}}, {out, x, tally});
      }
    }
    run_wide<Add<MeanAcc<T>>, T>(
        true, [&]<class Count>() { return FinishMean<T, Count>{options.include_self}; });
  }

  template <class T>
  void run() const {
    switch (options.reduce) {
      case Reduce::kAssign:
        return run_assign();
      case Reduce::kAdd:
        return run_add<T>();
      case Reduce::kMul:
        if constexpr (is_half<T>) {
          return run_widened<Mul<float>, T>();
        } else {
          return run_direct<Mul<T>>();
        }
      case Reduce::kMean:
        return run_mean<T>();
      default:
        if constexpr (Ordered<T>) {
          return options.reduce == Reduce::kMax ? run_direct<Max<T>>() : run_direct<Min<T>>();
        }
    }
  }
};

Tensor scatter_op(const Tensor& x_, const Tensor& index, const Tensor& values_, int64_t axis,
                  const std::string& reduce, bool include_self, double alpha) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_), values = input_like(values_, x);
  const Groups groups(input(index), axis, x.sizes, {&values});
  const Buffer out = output(groups.cells, x_.scalar_type());
  scatter(out, x, groups, values, scatter_options(reduce, include_self, alpha, x_.scalar_type()));
  return out.tensor;
}

void scatter_into(const Tensor& out_, const Tensor& x_, const Tensor& index, const Tensor& values_,
                  int64_t axis, const std::string& reduce, bool include_self, double alpha) {
  const DeviceScope scope(out_);
  const Buffer out = target(out_, input(x_).sizes, input(x_));
  Buffer x = input(x_);
  if (!same_elements(out, x)) x = apart_from(out, std::move(x));
  const Buffer values = apart_from(out, input_like(values_, x));
  const Groups groups(apart_from(out, input(index)), axis, x.sizes, {&values});
  require(groups.cells == out.sizes, "out does not have the result's shape");
  check(groups.index);
  scatter(out, x, groups, values, scatter_options(reduce, include_self, alpha, x_.scalar_type()));
}

Tensor gather_vjp(const Tensor& grad_, const Tensor& index, int64_t axis, const Ints& shape) {
  const DeviceScope scope(grad_);
  const Buffer grad = input(grad_);
  const Groups groups(input(index), axis, shape);
  require_broadcasts(grad, groups.members);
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

ScatterOptions scatter_options(const std::string& name, bool include_self, double alpha,
                               ScalarType dtype) {
  const Reduce reduce = parse_reduce(name, dtype);
  require(reduce != Reduce::kAll && reduce != Reduce::kAny, "the reduction is unknown");
  dispatch(dtype, [&]<class T>() {
    require(Ordered<T> || (reduce != Reduce::kMax && reduce != Reduce::kMin),
            "complex numbers have no order");
    require(alpha == 1 || (reduce == Reduce::kAdd && Differentiable<T>),
            "alpha is for floating or complex sums");
  });
  return {reduce, include_self && reduce != Reduce::kAssign, alpha};
}

void scatter(const Buffer& out, const Array& x, const Groups& groups, const Array& values,
             const ScatterOptions& options) {
  const Scatter call{out, x, groups, values, options};
  // With members but no cells, the check of the ids has failed, if only on the device so far.
  if (numel(groups.members) == 0 || groups.index.size == 0) return copy_unless_same(out, x);
  const ScalarType dtype = out.tensor.scalar_type();
  const auto run = [&](const Scatter& part) { dispatch(dtype, [&]<class T>() { part.run<T>(); }); };
  if (!call.has_all_cells()) return run(call);
  groups.in_slabs([&](const Groups& part, const auto& cut) {
    run({cut(out), cut(x), part, cut(values), options});
  });
}

REGISTER_KERNELS(m) {
  m.impl("scatter", TORCH_BOX(&scatter_op));
  m.impl("scatter_into", TORCH_BOX(&scatter_into));
  m.impl("gather_vjp", TORCH_BOX(&gather_vjp));
}

}  // namespace paddle_ops
