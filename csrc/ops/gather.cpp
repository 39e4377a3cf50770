#include "ops/groups.h"

namespace paddle_ops {
namespace {

Tensor gather(const Tensor& x_, const Tensor& index, int64_t axis, const MaybeTensor&) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_);
  const Groups groups(input(index), axis, x.sizes);
  const Buffer out = output(groups.members, x_.scalar_type());
  copy(out, through(with_whole_rows(x, groups.index), groups.index));
  return out.tensor;
}

void gather_into(const Tensor& out_, const Tensor& x_, const Tensor& index, int64_t axis,
                 const MaybeTensor&) {
  const DeviceScope scope(out_);
  const Buffer out = target(out_, Groups(input(index), axis, input(x_).sizes).members, input(x_));
  const Buffer x = apart_from(out, input(x_));
  const Groups groups(apart_from(out, input(index)), axis, x.sizes);
  check(groups.index);
  copy(out, through(with_whole_rows(x, groups.index), groups.index));
}

// A position is -1 from its first bad coordinate on.
template <class Id>
struct NextCoordinate {
  int64_t size;
  ELEMENTWISE void operator()(int64_t& position, int64_t before, Id id) const {
    const int64_t place = id + (id < 0 ? size : 0);
    const bool is_bad = (before < 0) | (place < 0) | (place >= size);
    position = either<int64_t>(is_bad, -1, plus(times(before, size), place));
  }
};

// The positions, in a contiguous array of these sizes, of the points in the last dimension.
Tensor ravel(const Tensor& points_, const Ints& sizes) {
  const DeviceScope scope(points_);
  const Buffer points = input(points_);
  const int64_t depth = sizes.size();
  require(depth && points.rank() && points.size(-1) == depth && std::ranges::min(sizes) >= 0,
          "each point needs a coordinate for each size");
  const Array coordinates = make_index(points, 0, points.sizes, true).ids;
  const Buffer out = output(coordinates.selected(0).sizes, ScalarType::Long);
  if (numel(out.sizes) == 0) return out.tensor;
  const Constant<int64_t> origin(0);
  try {
    for_each_slab(out.sizes, Shape(out.rank(), 1), [&](const Slab& cut) {
      const Array part = cut(out);
      for (int64_t axis = 0; axis < depth; ++axis) {
        const Array &before = axis ? part : origin, ids = cut(coordinates.selected(axis));
        ids.width == 4 ? map(NextCoordinate<int32_t>{sizes[axis]}, {part, before, ids})
                       : map(NextCoordinate<int64_t>{sizes[axis]}, {part, before, ids});
      }
      check(Index{part, -1, numel(sizes)});
    });
  } catch (const std::out_of_range&) {  // finds the coordinate, so that the error names it
    for (int64_t axis = 0; axis < depth; ++axis) {
      Array ids = coordinates.selected(axis);
      while (ids.rank() < depth) ids.sizes.insert(0, 1), ids.strides.insert(0, 0);
      check(Index{ids, axis - ids.rank(), sizes[axis], sizes[axis]});
    }
    throw;
  }
  return out.tensor;
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("gather", TORCH_BOX(&gather));
  m.impl("gather_into", TORCH_BOX(&gather_into));
  m.impl("ravel", TORCH_BOX(&ravel));
}

}  // namespace paddle_ops
