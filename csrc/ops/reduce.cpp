// Reductions along axes, and their derivative where it is a constant linear map.
#include "ops/product.h"

namespace paddle_ops {
namespace {

template <class T>
struct IsNonzero {
  ELEMENTWISE uint8_t operator()(T x) const {
    if constexpr (is_complex<T>) {
      return (x.re != 0) | (x.im != 0);
    } else {
      return ordered(x) != 0;
    }
  }
};

// Each term stood for `repeats` equal ones.
template <class Out, class Acc>
struct FinishSum {
  int64_t repeats;
  ELEMENTWISE void operator()(Out& out, Acc total) const {
    if constexpr (is_integer<Acc>) {
      out = times(total, repeats);
    } else {
      out = cast<Out>(scaled(total, repeats));
    }
  }
};

template <class Out, class Acc>
struct FinishMean {
  int64_t count;
  ELEMENTWISE void operator()(Out& out, Acc total) const {
    out = mean_of<Out>(total, count, false);
  }
};

template <class T, class Count>
struct MeanOfWinners {
  ELEMENTWISE void operator()(T& out, double total, Count winners) const {
    out = cast<T>(divided(total, winners));
  }
};

// Which dimensions of a shape are reduced.
struct Axes {
  Axes(const Shape& members, const Shape& axes, bool keepdim)
      : members(members), cells(members), keepdim_(keepdim), reduced_(members.size()) {
    for (int64_t axis : axes) {
      const int64_t d = dim_of(axis, members.size()) + members.size();
      require(!reduced_[d], "an axis is given twice");
      reduced_[d] = true;
      cells[d] = 1;
    }
    count = numel(cells) ? numel(members) / numel(cells) : 0;
    for (int64_t d = 0; d < members.size(); ++d) {
      if (keepdim || !reduced_[d]) result.push_back(cells[d]);
    }
  }

  // An array of the result's shape, seen with size 1 where a dimension was dropped.
  Array kept(Array array) const {
    require(array.sizes == result, "an operand does not have the result's shape");
    for (int64_t d = 0; d < members.size() && !keepdim_; ++d) {
      if (reduced_[d]) array.strides.insert(d, 0);
    }
    array.sizes = cells;
    return array;
  }

  Shape members, cells, result;
  int64_t count;  // of members in a cell

 private:
  bool keepdim_;
  Shape reduced_;
};

template <class C, class Out, class Term>
void reduce_to(const Term& term, Operands operands) {
  reduce<C>(term, Convert<Out, typename C::Acc>{}, operands);
}

template <class Out, class T>
void sum_or_mean(Reduce kind, const Array& out, const Array& x, int64_t count, int64_t repeats) {
  const auto total = [&]<class Acc>(const auto& finish) {
    using C = std::conditional_t<Floating<Out>, AddFor<Out>, Add<Acc>>;
    reduce<C>(Itself<T>{}, finish, {out, x});
  };
  if constexpr (kCanLook && std::is_same_v<Arithmetic<Out>, float>) {
    // A short sum needs no wider accumulator, unless it leaves float32's range.
    const auto narrowly = [&] {
      kind == Reduce::kMean
          ? reduce<Add<float>>(Itself<T>{}, FinishMean<Out, float>{count}, {out, x})
          : reduce_to<Add<float>, Out>(Itself<T>{}, {out, x});
    };
    const bool is_short = count && count <= kShortSum && (repeats == 1 || kind == Reduce::kMean);
    if (is_short && stays_in_range(narrowly, /*may_underflow=*/true)) return;
  }
  if (kind == Reduce::kMean) {
    require(count || !is_integer<T>, "the integer mean of no elements is undefined");
    return total.template operator()<MeanAcc<T>>(FinishMean<Out, MeanAcc<T>>{count});
  }
  using Sum = std::conditional_t<is_integer<T>, int64_t, Out>;
  if (count == 0) return copy(out, Zero(sizeof(Sum)));
  total.template operator()<Wide<T>>(FinishSum<Sum, Wide<T>>{repeats});
}

template <class T>
void multiply(const Array& out, const Array& x) {
  if constexpr (is_integer<T>) {
    reduce_to<Mul<int64_t>, int64_t>(Itself<T>{}, {out, x});
  } else {
    in_enough_range<T, Wide<T>>([&]<class A>() { reduce_to<Mul<A>, T>(Itself<T>{}, {out, x}); });
  }
}

template <class T>
void run(Reduce kind, const Array& out, const Array& x, int64_t count, int64_t repeats) {
  switch (kind) {
    case Reduce::kAdd:
    case Reduce::kMean:
      if constexpr (Floating<T>) {
        if (out.width == 8) return sum_or_mean<double, T>(kind, out, x, count, repeats);
        if (out.width == 4) return sum_or_mean<float, T>(kind, out, x, count, repeats);
      }
      return sum_or_mean<T, T>(kind, out, x, count, repeats);
    case Reduce::kMul:
      return multiply<T>(out, x);
    case Reduce::kAll:
      if (count == 0) return copy(out, Constant<uint8_t>(1));
      return reduce_to<Min<uint8_t>, uint8_t>(IsNonzero<T>{}, {out, x});
    case Reduce::kAny:
      return reduce_to<Max<uint8_t>, uint8_t>(IsNonzero<T>{}, {out, x});
    default:
      require(kind != Reduce::kAssign, "the reduction is unknown");
      require(Ordered<T>, "complex numbers have no order");
      require(count, "the max or min of no elements is undefined");
      if constexpr (Ordered<T>) {
        if (kind == Reduce::kMax) return reduce_to<Max<T>, T>(Itself<T>{}, {out, x});
        reduce_to<Min<T>, T>(Itself<T>{}, {out, x});
      }
  }
}

// `wider` asks for a floating sum or mean in float32 or float64.
ScalarType result_dtype(Reduce kind, const Buffer& x, std::optional<ScalarType> wider) {
  ScalarType dtype = x.tensor.scalar_type();
  dispatch(dtype, [&]<class T>() {
    if (wider) {
      require(Floating<T> && (kind == Reduce::kAdd || kind == Reduce::kMean) &&
                  (wider == ScalarType::Double || (wider == ScalarType::Float && sizeof(T) <= 4)),
              "dtype must widen a floating sum or mean to float32 or float64");
      dtype = *wider;
    }
    if (is_integer<T> && (kind == Reduce::kAdd || kind == Reduce::kMul)) dtype = ScalarType::Long;
    if (kind == Reduce::kAll || kind == Reduce::kAny) dtype = ScalarType::Bool;
  });
  return dtype;
}

Tensor reduce_op(const Tensor& x_, const Ints& axes_, Text name_, bool keepdim,
                 std::optional<ScalarType> dtype) {
  const std::string name = take(name_);
  const DeviceScope scope(x_);
  const Buffer x = input(x_);
  // Bools are summed and multiplied as numbers.
  const Reduce kind = parse_reduce(name, name == "mean" ? x_.scalar_type() : ScalarType::Byte);
  const Axes axes(x.sizes, axes_, keepdim);
  const Buffer out = output(axes.result, result_dtype(kind, x, dtype));
  if (numel(axes.result) == 0) return out.tensor;
  // What is expanded is read once. A product would need powers, so it takes the long way.
  const Array distinct = kind == Reduce::kMul ? Array(x) : x.distinct();
  const Axes few(distinct.sizes, axes_, true);
  const bool fans_out = few.cells != axes.cells;
  const Buffer partial = fans_out ? scratch(few.cells, out.width) : out;
  dispatch(x_.scalar_type(), [&]<class T>() {
    run<T>(kind, fans_out ? Array(partial) : axes.kept(out), distinct, few.count,
           axes.count / std::max<int64_t>(few.count, 1));
  });
  if (fans_out) copy(axes.kept(out), partial);
  return out.tensor;
}

template <class T, class Count>
Buffer count_winners(const Axes& axes, const Array& x, const Array& result) {
  Buffer winners = scratch(axes.cells, sizeof(Count));
  reduce_to<Add<Count>, Count>(IsWinner<T, Count>{}, {winners, x, result});
  return winners;
}

// The derivative of max or min: the mean of the winners' tangents.
Tensor extremum_jvp(const Tensor& dx_, const Tensor& x_, const Tensor& result_, const Ints& axes_,
                    bool keepdim) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_), dx = input_like(dx_, x);
  require(dx.sizes == x.sizes, "dx does not have the shape of x");
  const Axes axes(x.sizes, axes_, keepdim);
  const Array result = axes.kept(input_like(result_, x));
  const Buffer out = output(axes.result, x_.scalar_type()), total = scratch(axes.cells, 8);
  dispatch_some(x_.scalar_type(), [&]<Floating T>() {
    reduce_to<AddFor<T>, double>(OfWinner<T>{}, {total, dx, x, result});
    dispatch_count(axes.count, [&]<class Count>() {
      map(MeanOfWinners<T, Count>{},
          {axes.kept(out), total, count_winners<T, Count>(axes, x, result)});
    });
  });
  return out.tensor;
}

// Its transpose: the winners share the gradient.
Tensor extremum_vjp(const Tensor& grad_, const Tensor& x_, const Tensor& result_, const Ints& axes_,
                    bool keepdim) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_);
  const Axes axes(x.sizes, axes_, keepdim);
  const Array grad = axes.kept(input_like(grad_, x)), result = axes.kept(input_like(result_, x));
  const Buffer out = output_like(x.sizes, x_.scalar_type(), {&x});
  const Buffer share = scratch(axes.cells, x.width);
  dispatch_some(x_.scalar_type(), [&]<Floating T>() {
    dispatch_count(axes.count, [&]<class Count>() {
      map(Divide<T, Count>{}, {share, grad, count_winners<T, Count>(axes, x, result)});
    });
    map(ToWinner<T>{}, {out, share, x, result});
  });
  return out.tensor;
}

// The transpose of a sum or a mean: every member gets its cell's gradient, or its share of it.
Tensor spread(const Tensor& grad_, const Ints& shape, const Ints& axes_, bool keepdim, bool mean) {
  const DeviceScope scope(grad_);
  const Axes axes(shape, axes_, keepdim);
  const Array grad = axes.kept(input(grad_));
  const Buffer out = output(shape, grad_.scalar_type());
  if (!mean) {
    copy(out, grad);
    return out.tensor;
  }
  const Buffer share = axes.cells == shape ? out : scratch(axes.cells, grad.width);
  dispatch_some(grad_.scalar_type(), [&]<Differentiable T>() {
    dispatch_count(axes.count, [&]<class Count>() {
      map(Divide<T, Count>{}, {share, grad, Constant<Count>(axes.count)});
    });
  });
  if (axes.cells != shape) copy(out, share);
  return out.tensor;
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("reduce", TORCH_BOX(&reduce_op));
  m.impl("spread", TORCH_BOX(&spread));
  m.impl("extremum_jvp", TORCH_BOX(&extremum_jvp));
  m.impl("extremum_vjp", TORCH_BOX(&extremum_vjp));
}

}  // namespace paddle_ops
