// out[out_index[e]] = the reduction over edges e of x[x_index[e]] op y[y_index[e]], in one pass.
//
// Without its index, an array has one row for each edge. A sum also runs over the dimensions in
// which `out` is broadcast. So with `mul` this is a sparse matrix times a dense one, or a dense
// product sampled at the edges, according to which indices there are, and its derivative in either
// operand is the same operator with the three arrays permuted.
#include "ops/message.h"

namespace paddle_ops {
namespace {

// The sum of bools.
struct Either {
  ELEMENTWISE uint8_t operator()(uint8_t x, uint8_t y) const { return x | y; }
};

// It selects and never multiplies, so that an inf or a NaN stays where it is.
template <class T>
struct Selection {
  ELEMENTWISE T operator()(T x, uint8_t wins) const { return either(wins, x, T{}); }
};

template <class T>
struct AbsorbingQuotient {
  ELEMENTWISE T operator()(T x, T y) const { return either(x == 0, T{}, x / y); }
};

template <class T>
void run_op(const std::string& op, const Edges& edges, const ScatterOptions& options, const Side& x,
            const Side& y) {
  using enum Uses;
  const ScalarType dtype = edges.out.tensor.scalar_type();
  if constexpr (std::is_same_v<T, uint8_t>) {
    const bool is_bool = dtype == ScalarType::Bool;
    if (is_bool && op == "add") return edges.run<T, kAll, false>(options, Either{}, x, y);
    if (is_bool && op == "mul" && !edges.groups && edges.sums_features()) {  // "or" of "and"
      reduce<Max<T>>(Product<T>{}, Convert<T, T>{}, {edges.out, x, y});
      return edges.clear_padding();
    }
  }
  if (op == "copy" && edges.groups) {
    return edges.reduce_into(members_of_array(arithmetic_dtype(dtype), x), options);
  }
  if (op == "copy") return edges.for_each_edge<T, Differentiable<T>>(Itself<T>{}, x);
  if (op == "add" || op == "sub")
    return edges.run<T, kAll, false>(options, Sum<T>{op == "sub"}, x, y);
  if (op == "mul") {
    // Loops look for a weight in the last operand.
    const bool swaps = x.array.size(-1) < y.array.size(-1);
    return edges.run<T, kAll, true>(options, Product<T>{}, swaps ? y : x, swaps ? x : y);
  }
  if constexpr (Differentiable<T>) {
    if (op == "div") return edges.run<T, kAll, false>(options, Quotient<T>{}, x, y);
  }
  if constexpr (Floating<T>) {  // only derivatives use these
    if (op == "select") return edges.run<T, kSums, false>(options, Selection<T>{}, x, y);
    if (op == "absorbing_mul")
      return edges.run<T, kSums, true>(options, AbsorbingProduct<T>{}, x, y);
    if (op == "absorbing_div")
      return edges.run<T, kSums, false>(options, AbsorbingQuotient<T>{}, x, y);
  }
  require(false, "the op is unknown, or not supported for this dtype");
}

Tensor message(const Tensor& x_, const MaybeTensor& x_index, const MaybeTensor& y_,
               const MaybeTensor& y_index, const MaybeTensor& out_index, int64_t axis,
               const Ints& shape, Text op_, Text reduce_, std::optional<ScalarType> dtype_,
               const MaybeTensor& plan, const MaybeTensor&, const MaybeTensor&,
               const MaybeTensor& padding) {
  const std::string op = take(op_), reduce = take(reduce_);
  const DeviceScope scope(x_);
  const ScalarType dtype = dtype_.value_or(x_.scalar_type()), arithmetic = arithmetic_dtype(dtype);
  require(y_.has_value() == (op != "copy") && (y_ || !y_index), "y goes with every op but copy");
  require(arithmetic_dtype(x_.scalar_type()) == arithmetic &&
              (!y_ || arithmetic_dtype(y_->scalar_type()) ==
                          (op == "select" ? ScalarType::Bool : arithmetic)),
          "the operands' dtypes differ");
  require(op != "sub" || dtype != ScalarType::Bool, "bools cannot be subtracted");
  ScatterOptions options = scatter_options(reduce, false, dtype, false);
  options.include_self = options.reduce == Reduce::kAdd;  // adding to zeros needs no counts
  require(options.reduce != Reduce::kAssign && reduce != "mul", "the reduction is unknown");

  Side x(x_, x_index, "x_index", axis, shape.size());
  std::optional<Side> y;
  std::vector<const Side*> sides{&x};
  if (y_) sides.push_back(&y.emplace(*y_, y_index, "y_index", axis, shape.size()));
  const Edges edges(output(shape, dtype), std::move(sides), out_index, axis, plan, padding);
  require(reduce == "add" || (edges.groups && !edges.sums_features()),
          "only add can reduce over features");
  require(!edges.sums_features() || (op != "add" && op != "sub"), "add and sub need out in full");
  if (edges.is_trivial()) return edges.out.tensor;

  if (op == "copy" && dtype == x_.scalar_type() && !edges.sums_features()) {
    // Nothing is computed before the fold, so half precision needs no widening.
    x.array.stored = Stored::kAsIs;
    const Zero zero(edges.out.width);
    if (!edges.groups) {
      copy(edges.out, x);
      edges.clear_padding();
    } else if (!x.index) {
      scatter(dtype, edges.out, zero, *edges.groups, x.array, options);
    } else {
      scatter(dtype, edges.out, zero, *edges.groups, members_of_array(dtype, x), options);
    }
    return edges.out.tensor;
  }
  dispatch(arithmetic, [&]<class T>() {
    if constexpr (!is_half<T>) run_op<T>(op, edges, options, x, y ? *y : x);
  });
  return edges.out.tensor;
}

}  // namespace

Side::Side(const Tensor& tensor, const MaybeTensor& ids, const char* name, int64_t axis,
           int64_t rank)
    : array(input(tensor)) {
  require(array.rank() == rank, "the operands' ranks differ");
  if (ids) {
    index = make_index(input(*ids), axis, array.sizes, false, name);
    array = with_whole_rows(array, *index);
  }
  array = as_arithmetic(std::move(array));
}

Edges::Edges(Buffer result, std::vector<const Side*> sides, const MaybeTensor& out_index,
             int64_t axis, const MaybeTensor& plan, const MaybeTensor& padding)
    : out(std::move(result)), sides_(std::move(sides)) {
  for (const Side* side : sides_) broadcast_into(shape, loop_shape({*side}));
  if (out_index) {
    groups.emplace(input(*out_index), axis, out.sizes, std::initializer_list<Shape>{shape},
                   unsigned_ids(plan, padding));
    shape = groups->members;
  } else {
    broadcast_into(shape, out.sizes);
  }
  padding_ = padding_of(padding, dim_of(axis, shape.size()), shape);

  if (!groups) return;

  const Index* other = nullptr;
  int64_t by_position = 0;
  bool has_third = false;
  for (const Side* side : sides_) {
    if (!side->index) by_position = std::max(by_position, numel(side->array.sizes));
    if (!side->index || side->index->names_the_same(groups->index)) continue;
    has_third |= other && !side->index->names_the_same(*other);
    other = &*side->index;
  }
  require(!plan || !has_third, "a plan goes with one more index at most");
  groups->adopt(plan);
  if (!has_third) groups->sort_if_it_pays(other, by_position);
}

bool Edges::is_trivial() const {
  const auto has_no_rows = [](const Side* side) { return side->index && side->index->size == 0; };
  if (numel(shape) && numel(out.sizes) && std::ranges::none_of(sides_, has_no_rows)) return false;
  for (const Side* side : sides_) {
    if (side->index && !padding_) check(*side->index);
  }
  copy(out, Zero(out.width));
  return true;
}

void Edges::in_arithmetic(const std::function<void(const Array&)>& f) const {
  const Buffer rounded = as_arithmetic(out);
  if (rounded.stored == Stored::kAsIs) return f(out);
  const Buffer exact = scratch(out.sizes, sizeof(float));
  f(exact);
  map(Convert<float, float>{}, {rounded, exact});
}

void Edges::sum_features(const Array& sums, const Array& terms) const {
  dispatch_some(arithmetic_dtype(out.tensor.scalar_type()), [&]<Differentiable T>() {
    if constexpr (!is_half<T>) reduce<AddFor<T>>(Itself<T>{}, Convert<T, Wide<T>>{}, {sums, terms});
  });
}

void Edges::reduce_into(const Members& members, const ScatterOptions& options) const {
  const ScalarType dtype = arithmetic_dtype(out.tensor.scalar_type());
  in_arithmetic([&](const Array& result) {
    const Zero zero(result.width);
    if (!groups->is_sorted() || !sums_features())
      return scatter(dtype, result, zero, *groups, members, options);
    const Buffer cells = scratch(groups->cells, result.width);
    scatter(dtype, cells, zero, *groups, members, options);
    sum_features(result, cells);
  });
}

REGISTER_KERNELS(m) { m.impl("message", TORCH_BOX(&message)); }

}  // namespace paddle_ops
