// out[out_index[e]] = the reduction over edges e of x[x_index[e]] op y[y_index[e]], in one pass.
//
// Without its index, an array has one row for each edge. A sum also runs over the dimensions in
// which `out` is broadcast. So with `mul` this is a sparse matrix times a dense one, or a dense
// product sampled at the edges, according to which indices there are, and its derivative in either
// operand is the same operator with the three arrays permuted.
#include "ops/scatter.h"

namespace paddle_ops {
namespace {

// Terms. Half precision is not rounded until the result is.

template <class T>
struct Sum {
  using A = Arithmetic<T>;
  bool subtract;
  ELEMENTWISE A operator()(T x, T y) const {
    if constexpr (is_complex<T>) {
      return plus(x, scaled(y, subtract ? -1 : 1));
    } else {
      return plus(cast<A>(x), times(cast<A>(y), A(subtract ? -1 : 1)));
    }
  }
};

// The sum of bools.
struct Either {
  ELEMENTWISE uint8_t operator()(uint8_t x, uint8_t y) const { return x | y; }
};

template <class T>
struct Product {
  using A = Arithmetic<T>;
  ELEMENTWISE A operator()(T x, T y) const { return times(cast<A>(x), cast<A>(y)); }
};

template <class T>
struct Quotient {
  using A = Arithmetic<T>;
  ELEMENTWISE A operator()(T x, T y) const {
    if constexpr (is_complex<T>) {
      // Scaled, so that the squares stay in range.
      const auto scale = magnitude(y);
      const T mirrored{y.re / scale, -y.im / scale};
      const auto norm = mirrored.re * y.re + (y.im / scale) * y.im;
      return divided(times(x, mirrored), norm);
    } else {
      return cast<A>(x) / cast<A>(y);
    }
  }
};

// It selects and never multiplies, so that an inf or a NaN stays where it is.
template <class T>
struct Selection {
  ELEMENTWISE T operator()(T x, uint8_t wins) const { return either(wins, x, T{}); }
};

// In these two a zero absorbs even inf and NaN, so that what has no part in a result, such as a
// losing message, has none in its derivatives.
template <class T>
struct AbsorbingProduct {
  ELEMENTWISE T operator()(T x, T y) const { return either((x == 0) | (y == 0), T{}, x * y); }
};

template <class T>
struct AbsorbingQuotient {
  ELEMENTWISE T operator()(T x, T y) const { return either(x == 0, T{}, x / y); }
};

template <class Term, class T>
constexpr bool is_product =
    std::is_same_v<Term, Product<T>> || std::is_same_v<Term, AbsorbingProduct<T>>;

// Only derivatives use these, and only in sums.
template <class Term, class T>
constexpr bool is_internal =
    std::is_same_v<Term, Selection<T>> || std::is_same_v<Term, AbsorbingProduct<T>> ||
    std::is_same_v<Term, AbsorbingQuotient<T>>;

// An array, and maybe an index that it is seen through.
struct Source {
  Source(const Buffer& buffer, const MaybeTensor& ids, const char* name, int64_t axis, int64_t rank)
      : array(buffer) {
    require(array.rank() == rank, "the operands' ranks differ");
    if (!ids) return;
    index = make_index(input(*ids), axis, array.sizes, false);
    index->name = name;
    array = with_whole_rows(array, *index);
  }
  operator Operand() const { return {array, index ? &*index : nullptr}; }

  Buffer array;
  std::optional<Index> index;
};

struct Message {
  const Buffer& out;
  const Groups* groups;  // null if `out` has a row for each edge
  const Shape& edges;
  ScatterOptions options;

  template <class T, class Term, class... Inputs>
  void run(const Term& term, const Inputs&... inputs) const {
    if (!groups && numel(out.sizes) == numel(edges)) {
      return map(Store<T, Term>{term}, {out, inputs...});
    }
    if (!groups) {
      require(Differentiable<T>, "only gradients are summed over features");
      if constexpr (Differentiable<T> && (sizeof...(inputs) == 1 || is_product<Term, T>)) {
        reduce<AddFor<T>>(term, Convert<T, Wide<T>>{}, {out, inputs...});
      } else if constexpr (Differentiable<T>) {  // only higher derivatives of div come here
        const Buffer messages = scratch(edges, sizeof(T));
        map(Store<T, Term>{term}, {messages, inputs...});
        run<T>(Itself<T>{}, messages);
      }
      return;
    }
    const Zero zero(sizeof(T));
    const Scatter<T, Term> call{out, zero, *groups, options, term, {inputs...}};
    if (options.reduce == Reduce::kAdd) return call.run_add();
    if constexpr (!is_internal<Term, T>) {
      if (options.reduce == Reduce::kMean) return call.run_mean();
      if constexpr (Ordered<T>) {
        if (options.selects()) return call.run_extreme();
      }
    }
    require(false, "the reduction is not supported with this op");
  }
};

Tensor message(const Tensor& x_, const MaybeTensor& x_index, const MaybeTensor& y_,
               const MaybeTensor& y_index, const MaybeTensor& out_index, int64_t axis,
               const Ints& shape_, Text op_, Text reduce_) {
  const std::string op = take(op_), reduce = take(reduce_);
  const DeviceScope scope(x_);
  const ScalarType dtype = x_.scalar_type();
  const Shape shape = shape_;
  const Buffer x_buffer = input(x_);
  const Source x(x_buffer, x_index, "x_index", axis, shape.size());
  require(y_.has_value() == (op != "copy") && (y_ || !y_index), "y goes with every op but copy");
  require(op != "select" || y_->scalar_type() == ScalarType::Bool, "select needs a bool y");
  require(op != "sub" || dtype != ScalarType::Bool, "bools cannot be subtracted");
  const Source y = !y_ ? x
                       : Source(op == "select" ? input(*y_) : input_like(*y_, x_buffer), y_index,
                                "y_index", axis, shape.size());
  ScatterOptions options = scatter_options(reduce, false, dtype, false);
  options.include_self = options.reduce == Reduce::kAdd;  // adding to zeros needs no counts

  const Buffer out = output(shape, dtype);
  Shape edges = loop_shape({x, y});
  std::optional<Groups> groups;
  if (out_index) {
    groups = Groups(input(*out_index), axis, shape, {edges}, false);
    edges = groups->members;
  } else {
    broadcast_into(edges, shape);
  }
  const bool sums_features = shape != (groups ? groups->cells : edges);
  require(reduce == "add" || (groups && !sums_features), "only add can reduce over features");
  require(!sums_features || (op != "add" && op != "sub"), "add and sub need out in full");
  if (numel(edges) == 0 || numel(shape) == 0) {
    for (const Source* source : {&x, &y}) {
      if (source->index) check(*source->index);
    }
    copy(out, Zero(out.width));
    return out.tensor;
  }

  if (op == "copy" && !x_index && groups) {  // a segment reduction
    scatter(out, Zero(out.width), *groups, x.array, options);
    return out.tensor;
  }
  const Message call{out, groups ? &*groups : nullptr, edges, options};
  dispatch(dtype, [&]<class T>() {
    if (op == "copy") return call.run<T>(Itself<T>{}, x);
    if constexpr (std::is_same_v<T, uint8_t>) {
      if (op == "add" && dtype == ScalarType::Bool) return call.run<T>(Either{}, x, y);
    }
    if (op == "add" || op == "sub") return call.run<T>(Sum<T>{op == "sub"}, x, y);
    if (op == "mul") return call.run<T>(Product<T>{}, x, y);
    if constexpr (Differentiable<T>) {
      if (op == "div") return call.run<T>(Quotient<T>{}, x, y);
    }
    if constexpr (Floating<T> && !is_half<T>) {
      if (op == "select") return call.run<T>(Selection<T>{}, x, y);
      if (op == "absorbing_mul") return call.run<T>(AbsorbingProduct<T>{}, x, y);
      if (op == "absorbing_div") return call.run<T>(AbsorbingQuotient<T>{}, x, y);
    }
    require(false, "the op is unknown, or not supported for this dtype");
  });
  return out.tensor;
}

}  // namespace

REGISTER_KERNELS(m) { m.impl("message", TORCH_BOX(&message)); }

}  // namespace paddle_ops
