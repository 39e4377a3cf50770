// Runs the strategy that strategy.h chooses.
#include "ops/scatter.h"

#include "ops/product.h"
#include "ops/strategy.h"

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
  ELEMENTWISE void operator()(T& out, T x, Acc acc, Count count, double alpha) const {
    if constexpr (std::is_same_v<C, Add<Wide<T>>>) acc = scaled(acc, alpha);
    const T result = cast<T>(C::combine(either(include_self, cast<Acc>(x), C::identity()), acc));
    out = either(count, result, x);
  }
};

template <class T, class Count, class Total = MeanAcc<T>>
struct FinishMean {
  using Acc = MeanAcc<T>;
  bool include_self, floor;
  ELEMENTWISE void operator()(T& out, T x, Total acc, Count count) const {
    const Acc total =
        plus(either(include_self, cast<Acc>(x), Add<Acc>::identity()), cast<Acc>(acc));
    const T result = mean_of<T>(total, Count(count + (include_self | !count)), floor);
    out = either(count, result, x);
  }
};

// The same where x is 0 and takes no part, and a narrow division will do.
template <class T, class Count>
struct MeanOfMembers {
  ELEMENTWISE void operator()(T& out, Arithmetic<T> total, Count count) const {
    out = cast<T>(divided(total, Count(count + !count)));
  }
};

template <class T>
struct TallyOf {
  ELEMENTWISE Tally operator()(T x) const { return {cast<double>(x), 1}; }
};

template <class T>
struct FinishTally {
  FinishMean<T, double> finish;
  ELEMENTWISE void operator()(T& out, T x, Tally tally) const {
    finish(out, x, tally.sum, tally.count);
  }
};

template <class C, class T>
struct UnlessIdentity {
  ELEMENTWISE void operator()(T& out, T acc, T x) const { out = acc == C::identity() ? x : acc; }
};

// Sets the named cells to `named`, which has one value for each cell, and the others to x.
void select_named(const Array& out, const Array& x, const Groups& groups, Operand named) {
  dispatch_width(out.width, [&]<class T>() {
    dispatch_count(groups.index.length(), [&]<class Count>() {
      map(IfNamed<T, Count>{}, {out, named, x, groups.sizes(sizeof(Count))});
    });
  });
}

bool is_zero(const Array& x) {
  return x.is_constant && std::all_of(x.data, x.data + x.width, [](char byte) { return !byte; });
}

template <class T>
Strategy strategy_for(const Array& out, const Groups& groups, bool is_plain,
                      const ScatterOptions& options) {
  const Index& index = groups.index;
  Problem problem{options.reduce,
                  is_integer<T>,
                  is_half<T>,
                  is_complex<T>,
                  std::is_same_v<T, Wide<T>>,
                  is_plain,
                  options.alpha.has_value(),
                  groups.is_sorted(),
                  groups.is_sparse() && out.sizes == groups.cells,
                  groups.shares_ids(),
                  numel(groups.members) / numel(index.ids.sizes),
                  index.length(),
                  index.size,
                  0};
  // It may take a count of the ids, which only a narrow sum needs.
  const bool sums = options.reduce == Reduce::kAdd || options.reduce == Reduce::kMean;
  if (sums && !is_integer<T> && !problem.is_widest && !problem.has_alpha && !problem.is_sorted) {
    problem.longest_sum =
        longest_sum(index, numel(groups.members)) * (numel(groups.cells) / numel(out.sizes));
  }
  return choose_strategy(problem);
}

template <class T>
struct Scatter {
  const Array& out;
  const Array& x;
  const Groups& groups;
  const Members& members;
  const ScatterOptions& options;
  const Index& index = groups.index;
  using Narrow = Arithmetic<T>;

  void run() const {
    const auto [visit, accumulator] = strategy_for<T>(out, groups, members.values, options);
    switch (visit) {
      case Visit::kAsGiven:
        return reduce_in(accumulator);
      case Visit::kNamedCells:
        return on_named_cells([&, in = accumulator](const Scatter& named) { named.reduce_in(in); });
      case Visit::kLastMembers:
        return assign_last_members();
      case Visit::kSortedGroups:
        return groups.in_sorted_slabs([&, in = accumulator](const Groups& slab, const Slab& cut) {
          Scatter{cut(out), cut(x), slab, members, options}.reduce_in(in);
        });
    }
  }

  void reduce_in(Accumulator accumulator) const {
    if (options.reduce == Reduce::kAssign) {
      copy_unless_same(out, x);
      assign(out, index, *members.values);
    } else if (options.reduce == Reduce::kAdd) {
      add(accumulator);
    } else if (options.reduce == Reduce::kMul) {
      multiply();
    } else if (options.reduce == Reduce::kMean) {
      average(accumulator);
    } else if constexpr (Ordered<T>) {
      options.reduce == Reduce::kMax ? select<Max<T>>(Combiner::kMax)
                                     : select<Min<T>>(Combiner::kMin);
    }
  }

  void assign_last_members() const {
    const Buffer last = filled<int64_t>(groups.id_cells(), 0);
    assign(last, index, positions_along(index));
    select_named(out, x, groups, through(*members.values, Index{last, index.dim, index.length()}));
  }

  // Each group gets a temporary cell at the position of its last member, which is also the one
  // that wins when they are written back.
  template <class F>
  void on_named_cells(const F& run) const {
    const Buffer last = scratch(groups.id_cells(), 8, /*sparse=*/true);
    assign(last, index, positions_along(index));
    const Buffer ids = scratch(index.ids.sizes, 8), named = scratch(groups.members, out.width);
    copy(ids, through(last, index));
    copy(named, through(x, index));
    run(Scatter{named, named, Groups(ids, index.dim, named.sizes), members, options});
    copy_unless_same(out, x);
    assign(out, index, named);
  }

  // Folds with a combiner that only an array of members has.
  template <class C, class Term = Itself<T>>
  void fold_values(const Array& cells) const {
    accumulate<C>(Term{}, {through(cells, index), *members.values});
  }

  // Makes the output's own elements the accumulators.
  template <class C>
  void start_in_output() const {
    options.include_self ? copy_unless_same(out, x)
                         : fill_named(out, x, groups, Constant<T>(C::identity()));
  }

  template <class C>
  void fold_in_output(Combiner kind) const {
    // Sorted groups can start from nothing.
    if (groups.is_sorted() &&
        (options.include_self ? kind == Combiner::kAdd && is_zero(x) : x.is_constant)) {
      return members.fold(kind, groups, out, &x);
    }
    start_in_output<C>();
    members.fold(kind, groups, out, nullptr);
  }

  // Overwrites `totals` with the members' sums.
  template <class A>
  void sum_into(const Array& totals, Combiner kind, A if_empty = Add<A>::identity()) const {
    const Constant<A> start(if_empty);
    if (!groups.is_sorted()) copy(totals, start);
    members.fold(kind, groups, totals, groups.is_sorted() ? &start : nullptr);
  }

  template <class C>
  void finish(const Array& acc) const {
    const auto with = [&]<class Count>(const Array& counts) {
      map(Finish<C, T, Count>{options.include_self}, {out, x, acc, counts, options.alpha_or_one()});
    };
    // Adding the identity changes nothing, so that needs no counts.
    if (options.reduce == Reduce::kAdd && options.include_self && !options.alpha) {
      return with.template operator()<int32_t>(Constant<int32_t>(1));
    }
    dispatch_count(index.length(), [&]<class Count>() {
      with.template operator()<Count>(groups.sizes(sizeof(Count)));
    });
  }

  template <class A>
  void add_apart(Combiner kind) const {
    const Buffer totals = scratch(out.sizes, sizeof(A));
    if (is_zero(x) && !options.alpha) {
      sum_into<A>(totals, kind, A{});
      return map(Convert<T, A>{}, {out, totals});
    }
    sum_into<A>(totals, kind);
    finish<Add<A>>(totals);
  }

  void add(Accumulator accumulator) const {
    if constexpr (!is_integer<T>) {
      if (accumulator == Accumulator::kWide) return add_apart<Wide<T>>(Combiner::kAddWide);
    }
    if constexpr (is_half<T>) {
      if (accumulator == Accumulator::kNarrow) return add_apart<float>(Combiner::kAdd);
      start_in_output<Add<T>>();
      fold_values<Add<T>>(out);
    } else {
      fold_in_output<Add<T>>(Combiner::kAdd);
    }
  }

  template <class A>
  void multiply_in() const {
    if constexpr (std::is_same_v<A, T>) {
      start_in_output<Mul<T>>();
      fold_values<Mul<T>>(out);
    } else if (groups.is_sparse()) {
      on_named_cells([](const Scatter& named) { named.multiply_in<A>(); });
    } else {
      const Buffer products = filled(out.sizes, Mul<A>::identity());
      fold_values<Mul<A>>(products);
      finish<Mul<A>>(products);
    }
  }

  void multiply() const {
    if constexpr (is_integer<T>) {
      multiply_in<T>();
    } else {
      // An attempt that fails in place must be undone.
      const bool undoes = kCanLook && same_elements(out, x), sparse = groups.is_sparse();
      std::optional<Buffer> before;
      in_enough_range<T>([&]<class A>() {
        if (before) {
          sparse ? assign(out, index, *before) : copy(out, *before);
        } else if (undoes) {
          before = scratch(sparse ? groups.members : out.sizes, out.width);
          copy(*before, sparse ? through(x, index) : x);
        }
        multiply_in<A>();
      });
    }
  }

  void average(Accumulator accumulator) const {
    if constexpr (Floating<T>) {
      if (accumulator == Accumulator::kTally) {
        const Buffer tally = filled(out.sizes, AddTally::identity());
        fold_values<AddTally, TallyOf<T>>(tally);
        return map(FinishTally<T>{{options.include_self, options.floor}}, {out, x, tally});
      }
    }
    dispatch_count(index.length(), [&]<class Count>() {
      const Buffer counts = groups.sizes(sizeof(Count));
      // A narrow sum may overflow where the mean does not, which only some back ends can see.
      if constexpr (kCanLook && !is_integer<T>) {
        if (accumulator == Accumulator::kNarrow && average_narrowly<Count>(counts)) return;
      }
      const Buffer totals = scratch(out.sizes, sizeof(MeanAcc<T>));
      sum_into<MeanAcc<T>>(totals, Combiner::kAddForMean);
      map(FinishMean<T, Count>{options.include_self, options.floor}, {out, x, totals, counts});
    });
  }

  template <class Count>
  bool average_narrowly(const Array& counts) const {
    const bool only_members = is_zero(x) && !options.include_self;
    std::optional<Buffer> memory;
    if (!only_members || is_half<T>) memory = scratch(out.sizes, sizeof(Narrow));
    const Array& totals = memory ? *memory : out;
    const auto attempt = [&] { sum_into<Narrow>(totals, Combiner::kAdd, Narrow{}); };
    if (!stays_in_range(attempt, /*may_underflow=*/true)) return false;
    only_members ? map(MeanOfMembers<T, Count>{}, {out, totals, counts})
                 : map(FinishMean<T, Count, Narrow>{options.include_self, options.floor},
                       {out, x, totals, counts});
    return true;
  }

  template <class C>
  void select(Combiner kind) const {
    // A cell that keeps an infinite identity had no members, if all of them are finite. To see that
    // they are is far quicker than one more pass through an id for each.
    if constexpr (kCanLook && std::is_floating_point_v<T>) {
      const bool pays = members.values && !options.include_self && !groups.shares_ids() &&
                        !groups.is_sparse() && !groups.is_sorted();
      if (pays && !same_elements(out, x) && is_finite<T>(*members.values)) {
        copy(out, Constant<T>(C::identity()));
        members.fold(kind, groups, out, nullptr);
        return map(UnlessIdentity<C, T>{}, {out, out, x});
      }
    }
    fold_in_output<C>(kind);
  }
};

// Assigning and multiplying gain nothing from a sort, and an output that is broadcast has no cell
// for a group to stay in.
Groups sorted_for(const ScatterOptions& options, const Array& out, Groups groups) {
  if (options.reduce == Reduce::kAssign || options.reduce == Reduce::kMul) {
    require(!groups.is_sorted(), "assign and mul take no plan");
  } else if (out.sizes == groups.cells) {
    groups.sort_if_it_pays();
  }
  return groups;
}

Tensor scatter_op(const Tensor& x_, const Tensor& index, const Tensor& values_, int64_t axis,
                  Text reduce_, bool include_self, double alpha, bool signed_ids, bool floor,
                  const MaybeTensor& scale, const MaybeTensor& plan) {
  const std::string reduce = take(reduce_);
  const DeviceScope scope(x_);
  const ScalarType dtype = x_.scalar_type();
  const Buffer x = input(x_), values = input_like(values_, x);
  Groups groups(input(index), axis, x.sizes, {values.sizes},
                signed_ids ? IdKind::kSigned : IdKind::kUnsigned);
  groups.adopt(plan);
  const Buffer out = output(groups.cells, dtype);
  scatter(dtype, out, x, std::move(groups), values,
          scatter_options(reduce, include_self, dtype, floor, alpha, scale));
  return out.tensor;
}

void scatter_into(const Tensor& out_, const Tensor& x_, const Tensor& index, const Tensor& values_,
                  int64_t axis, Text reduce_, bool include_self, double alpha, bool signed_ids,
                  bool floor, const MaybeTensor& scale, const MaybeTensor& plan) {
  const std::string reduce = take(reduce_);
  const DeviceScope scope(out_);
  const ScalarType dtype = x_.scalar_type();
  require(!plan, "a write takes no plan, which could be found wrong halfway");
  const Buffer out = target(out_, input(x_).sizes, input(x_));
  Buffer x = input(x_);
  if (!same_elements(out, x)) x = apart_from(out, std::move(x));
  const Buffer values = apart_from(out, input_like(values_, x));
  Groups groups(apart_from(out, input(index)), axis, x.sizes, {values.sizes},
                signed_ids ? IdKind::kSigned : IdKind::kUnsigned);
  require(groups.cells == out.sizes, "out does not have the result's shape");
  check(groups.index);
  scatter(dtype, out, x, std::move(groups), values,
          scatter_options(reduce, include_self, dtype, floor, alpha, scale));
}

Tensor gather_vjp(const Tensor& grad_, const Tensor& index, int64_t axis, const Ints& shape,
                  const MaybeTensor& plan) {
  const DeviceScope scope(grad_);
  const ScalarType dtype = grad_.scalar_type();
  const Buffer grad = input(grad_);
  Groups groups(input(index), axis, shape);
  require_broadcasts(grad.sizes, groups.members);
  groups.adopt(plan);
  const Buffer out = output(shape, dtype);
  scatter(dtype, out, Zero(out.width), std::move(groups), grad, {parse_reduce("add", dtype)});
  return out.tensor;
}

// The name of the strategy of a call of `scatter`, for the tests.
std::string strategy_name(const Tensor& x_, const Tensor& index, const Tensor& values, int64_t axis,
                          Text reduce) {
  const ScatterOptions options = scatter_options(take(reduce), true, x_.scalar_type());
  const DeviceScope scope(x_);
  const Buffer x = input(x_);
  const Groups groups =
      sorted_for(options, x, Groups(input(index), axis, x.sizes, {input(values).sizes}));
  require(!groups.is_empty(), "there is nothing to reduce");
  std::string name;
  dispatch(x_.scalar_type(),
           [&]<class T>() { name = strategy_for<T>(x, groups, true, options).name(); });
  return name;
}

}  // namespace

void fill_named(const Array& out, const Array& x, const Groups& groups, const Array& constant) {
  if (groups.is_sorted() || (groups.shares_ids() && !groups.is_sparse())) {
    return select_named(out, x, groups, constant);
  }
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

Members members_of_array(ScalarType dtype, Operand array) {
  Members members;
  dispatch(dtype, [&]<class T>() { members = members_of<T>(Itself<T>{}, array); });
  return members;
}

void scatter(ScalarType dtype, const Array& out, const Array& x, const Groups& groups,
             const Members& members, const ScatterOptions& options) {
  if (groups.is_empty()) return copy_unless_same(out, x);
  require(!groups.is_sorted() || out.sizes == groups.cells, "a plan needs a cell for each group");
  dispatch(dtype, [&]<class T>() { Scatter<T>{out, x, groups, members, options}.run(); });
}

void scatter(ScalarType dtype, const Array& out, const Array& x, Groups given, const Array& values,
             const ScatterOptions& options) {
  const Groups groups = sorted_for(options, out, std::move(given));
  const auto run = [&](const Groups& part, const Slab& cut) {
    const std::optional<Buffer> lines = as_lines(cut(values), part.index);
    const Array of_part = lines ? static_cast<const Array&>(*lines) : cut(values);
    Members members = members_of_array(dtype, of_part);
    members.values = &of_part;
    scatter(dtype, cut(out), cut(x), part, members, options);
  };
  out.sizes == groups.cells ? groups.in_slabs(run) : run(groups, {});
}

REGISTER_KERNELS(m) {
  m.impl("scatter", TORCH_BOX(&scatter_op));
  m.impl("scatter_into", TORCH_BOX(&scatter_into));
  m.impl("gather_vjp", TORCH_BOX(&gather_vjp));
  m.impl("_strategy", TORCH_BOX(&strategy_name));
}

}  // namespace paddle_ops
