// An index sorts the members of one array into the cells of another.
#pragma once

#include "ops/tensors.h"

namespace paddle_ops {

// `ids` has the rank of `array`, or lies along the axis if it is 1-D.
inline Index make_index(const Buffer& ids, int64_t axis, const Shape& array, bool signed_ids) {
  const ScalarType dtype = ids.tensor.scalar_type();
  require(dtype == ScalarType::Int || dtype == ScalarType::Long, "index must be int32 or int64");
  const int64_t rank = array.size(), dim = dim_of(axis, rank);
  Index index{ids, dim, array[dim], signed_ids ? array[dim] : 0};
  if (ids.rank() == 1 && rank > 1) {
    index.ids.sizes = resized(Shape(rank, 1), dim, ids.sizes[0]);
    index.ids.strides = resized(Shape(rank, 0), dim, ids.strides[0]);
  }
  require(index.ids.rank() == rank, "index must be 1-D or have the array's rank");
  return index;
}

// `source`, or a copy if most of its rows are about to be gathered, and each is spread over memory.
inline Buffer with_whole_rows(const Buffer& source, const Index& index) {
  const bool takes_rows = index.dim < -1 && index.ids.size(-1) == 1;
  const int64_t stride = source.stride(-1), reads_to_pay = stride >= 64 ? 1 : 4;
  const bool pays = stride > source.width && index.length() / reads_to_pay >= index.size;
  return takes_rows && pays ? copy_of(source) : source;
}

struct Groups {
  // Off the axis, the ids and `others` broadcast against `array`; along it, `others` broadcast
  // against the ids.
  Groups(const Buffer& ids, int64_t axis, const Shape& array,
         std::initializer_list<Shape> others = {}, bool signed_ids = true)
      : owner(ids.tensor),
        index(make_index(ids, axis, array, signed_ids)),
        members(index.ids.sizes) {
    const int64_t rank = array.size(), dim = index.dim;
    broadcast_into(members, array, dim);
    for (const Shape& other : others) broadcast_into(members, other, dim);
    require(members.size() == rank, "an operand has more dimensions than the array");
    for (const Shape& other : others) require_broadcasts(other, members);
    cells = resized(members, dim, index.size);
    // Ids that are expanded off the axis are as good as broadcast ones, and cheaper to count.
    index.ids.sizes = resized(index.ids.distinct().sizes, dim, index.length());
    if (is_empty()) check(index);  // no loop will
  }

  // With members but no cells, the check of the ids has failed, if only on the device so far.
  bool is_empty() const { return numel(members) == 0 || index.size == 0; }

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

  // Calls f(groups, cut) on slabs off the axis, or once on the whole. cut(array) is the slab's part
  // of an array.
  template <class F>
  void in_slabs(const F& f) const {
    const auto [dim, step] = slab();
    const int64_t size = dim ? size_at(cells, dim) : 1;
    const auto run = [&](int64_t number) {
      const int64_t start = number * step, length = std::min(step, size - start);
      const auto cut = [&](const Array& a) { return dim ? a.narrowed(dim, start, length) : a; };
      if (!dim) return f(*this, cut);
      Groups part = *this;
      part.index.ids = cut(index.ids);
      part.members[dim] = part.cells[dim] = length;
      f(part, cut);
    };
    dim ? for_each_slab(ceil_div(size, step), run) : run(0);
  }

  Tensor owner;
  Index index;
  Shape members, cells;

 private:
  // A dimension and a thickness that cut the cells into at least four slabs; or dimension 0.
  std::pair<int64_t, int64_t> slab() const {
    const int64_t count = numel(cells);
    if (count / 4 < slab_cells() || is_sparse() || numel(members) == 0) return {0, 1};
    int64_t inner = count;
    for (int64_t d = -cells.size(); d < 0; ++d) {
      const int64_t size = size_at(cells, d);
      inner /= size;
      if (d == index.dim || (d > index.dim && index.ids.size(d) == 1)) continue;
      // Behind the axis, a thin slab would use only part of each cache line.
      const int64_t least = d > index.dim ? ceil_div(32, inner) : 1;
      const int64_t step = std::max<int64_t>(slab_cells() / (count / size) / least, 1) * least;
      if (size / step >= 4) return {d, step};
    }
    return {0, 1};
  }
};

// out = x, but with one constant in every named cell.
void fill_named(const Array& out, const Array& x, const Groups& groups, const Array& constant);

struct ScatterOptions {
  Reduce reduce;
  bool include_self = true;
  bool floor = true;            // whether an integer mean rounds down, or toward zero
  std::optional<Buffer> alpha;  // one double, which multiplies the members of a sum

  bool selects() const { return reduce == Reduce::kMax || reduce == Reduce::kMin; }

  const Array& alpha_or_one() const {
    static const Constant<double> one(1);
    return alpha ? static_cast<const Array&>(*alpha) : one;
  }
};

// `scale` is `alpha` as a tensor, for a number that changes between the runs of a compiled graph.
ScatterOptions scatter_options(const std::string& reduce, bool include_self, ScalarType dtype,
                               bool floor = true, double alpha = 1, const MaybeTensor& scale = {});

// Reduces `values` into a copy of `x`. `out` is `x` itself or apart from every input.
void scatter(const Buffer& out, const Array& x, const Groups& groups, const Array& values,
             const ScatterOptions& options);

}  // namespace paddle_ops
