// An index sorts the members of one array into the cells of another.
#pragma once

#include "ops/tensors.h"

namespace paddle_ops {

struct Groups {
  // `ids` has the rank of `array`, or lies along the axis if it is 1-D. Off the axis, it and
  // `others` broadcast against `array`; along it, `others` broadcast against the ids.
  Groups(Buffer ids, int64_t axis, const Shape& array,
         std::initializer_list<const Array*> others = {})
      : owner(ids.tensor) {
    const ScalarType dtype = ids.tensor.scalar_type();
    require(dtype == ScalarType::Int || dtype == ScalarType::Long, "index must be int32 or int64");
    const int64_t rank = std::ssize(array), dim = dim_of(axis, rank);
    if (ids.rank() == 1 && rank > 1) {
      ids.sizes = resized(Shape(rank, 1), dim, ids.sizes[0]);
      ids.strides = resized(Shape(rank, 0), dim, ids.strides[0]);
    }
    require(ids.rank() == rank, "index must be 1-D or have the array's rank");
    members = ids.sizes;
    broadcast_into(members, array, dim);
    for (const Array* other : others) broadcast_into(members, other->sizes, dim);
    require(std::ssize(members) == rank, "an operand has more dimensions than the array");
    for (const Array* other : others) require_broadcasts(*other, members);
    cells = resized(members, dim, size_at(array, dim));
    // Ids that are expanded off the axis are as good as broadcast ones, and cheaper to count.
    for (int64_t d = -rank; d < 0; ++d) {
      if (d != dim && ids.size(d) > 1 && ids.stride(d) == 0) ids.sizes.end()[d] = 1;
    }
    index = {std::move(ids), dim, size_at(array, dim)};
    // No loop will look at the ids.
    if (numel(members) == 0 || index.size == 0) check(index);
  }

  // Whether a pass over all cells would cost far more than one over the members.
  bool is_sparse() const { return index.size / 4 > index.length(); }
  // Whether each id stands for several members, so that work on the ids alone is cheap.
  bool shares_ids() const { return numel(members) / 3 >= numel(index.ids.sizes); }

  // The shape of something known of each cell that depends on the ids alone.
  Shape id_cells() const { return resized(index.ids.sizes, index.dim, index.size); }

  // How many members each cell has.
  template <class Count>
  Buffer sizes() const {
    Buffer counts = filled<Count>(id_cells(), 0);
    accumulate<Add<Count>>(Itself<Count>{}, {through(counts, index), Constant<Count>(1)});
    return counts;
  }

  Tensor owner;
  Index index;
  Shape members, cells;
};

// out[index] = values, where the last of several members wins.
void assign(const Array& out, const Index& index, const Array& values);

struct ScatterOptions {
  Reduce reduce;
  bool include_self = true;
  double alpha = 1;
};

ScatterOptions scatter_options(const std::string& reduce, bool include_self, double alpha,
                               ScalarType dtype);

// Reduces `values` into a copy of `x`. `out` is `x` itself or apart from every input.
void scatter(const Buffer& out, const Array& x, const Groups& groups, const Array& values,
             const ScatterOptions& options);

}  // namespace paddle_ops
