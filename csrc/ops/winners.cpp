// Which members equal the max or min of their group.
#include "ops/scatter.h"

namespace paddle_ops {
namespace {

// A divisor.
template <class Count>
struct AtLeastOne {
  ELEMENTWISE void operator()(double& out, Count count) const { out = count + (count == 0); }
};

template <class T>
struct PositionOfWinner {
  static constexpr bool kMeetsAnyIndex = true;
  ELEMENTWISE int64_t operator()(T x, T result, int64_t position) const {
    return position | (ties(x, result) ? 0 : INT64_MAX);
  }
};

// Whether x[x_index[e]] equals result[index[e]], and for how many e of each cell it does (or 1).
std::tuple<Tensor, Tensor> winners(const Tensor& x_, const Tensor& x_index, const Tensor& result_,
                                   const Tensor& index, int64_t axis) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_), result = input_like(result_, x);
  require(x.rank() == result.rank(), "the operands' ranks differ");
  const Index sources = make_index(input(x_index), axis, x.sizes, false);
  const Groups groups(input(index), axis, result.sizes, {loop_shape({through(x, sources)})},
                      IdKind::kUnsigned);
  const Buffer wins = output(groups.members, ScalarType::Bool);
  dispatch_some(x_.scalar_type(), [&]<Floating T>() {
    map(Store<uint8_t, IsWinner<T, uint8_t>>{},
        {wins, through(x, sources), through(result, groups.index)});
  });
  const Buffer out = output(groups.cells, ScalarType::Double);
  dispatch_count(groups.index.length(), [&]<class Count>() {
    const Buffer counts = filled<Count>(groups.cells, 0);
    accumulate<Add<Count>>(Itself<uint8_t>{}, {through(counts, groups.index), wins});
    map(AtLeastOne<Count>{}, {out, counts});
  });
  return {wins.tensor, out.tensor};
}

// Writes the position of each cell's first winner, or the number of members along the axis.
void find_first(ScalarType dtype, const Array& out, const Groups& groups, const Array& x,
                const Array& result, const Array& positions) {
  copy(out, Constant<int64_t>(groups.index.length()));
  dispatch_some(dtype, [&]<Ordered T>() {
    groups.fold<Min<int64_t>>(PositionOfWinner<T>{}, out, nullptr, x, through(result, groups.index),
                              positions);
  });
}

Tensor first_winner(const Tensor& x_, const Tensor& result_, const Tensor& index, int64_t axis) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_), result = input_like(result_, x);
  const Groups groups(input(index), axis, result.sizes, {x.sizes}, IdKind::kUnsigned);
  const Buffer out = output(groups.cells, ScalarType::Long);
  find_first(x_.scalar_type(), out, groups, x, result, positions_along(groups.index));
  return out.tensor;
}

// The same together with the max or min, while each slab is in cache.
Tensor segment_winner(const Tensor& x_, const Tensor& index, int64_t axis, int64_t size,
                      Text reduce_, const MaybeTensor& plan, const MaybeTensor& padding) {
  const std::string reduce = take(reduce_);
  const DeviceScope scope(x_);
  const ScalarType dtype = x_.scalar_type();
  require(size >= 0 && (reduce == "amax" || reduce == "amin"), "it takes a size, and max or min");
  const ScatterOptions options = scatter_options(reduce, false, dtype);
  const Buffer x = input(x_);
  Groups groups(input(index), axis, resized(x.sizes, dim_of(axis, x.rank()), size), {x.sizes},
                unsigned_ids(plan, padding));
  groups.adopt(plan);
  groups.sort_if_it_pays();
  const Buffer out = output(groups.cells, ScalarType::Long), best = scratch(groups.cells, x.width);
  if (numel(groups.cells) == 0) return out.tensor;
  const Buffer positions = positions_along(groups.index);
  groups.in_slabs([&](const Groups& part, const Slab& off_axis) {
    const std::optional<Buffer> lines = as_lines(off_axis(x), part.index);
    const Array members = lines ? static_cast<const Array&>(*lines) : off_axis(x);
    part.in_sorted_slabs([&](const Groups& slab, const Slab& cut) {
      scatter(dtype, cut(off_axis(best)), Zero(x.width), slab, members, options);
      find_first(dtype, cut(off_axis(out)), slab, members, off_axis(best), positions);
    });
  });
  return out.tensor;
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("winners", TORCH_BOX(&winners));
  m.impl("segment_winner", TORCH_BOX(&segment_winner));
  m.impl("first_winner", TORCH_BOX(&first_winner));
}

}  // namespace paddle_ops
