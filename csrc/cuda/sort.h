// Members in the order of their cells, as kernels see them.
#pragma once

#include "core/sorted.h"
#include "cuda/plan.h"

namespace paddle_ops::cuda {

// A 1-D array of int32 or int64. It may have no data.
struct Line {
  Line() = default;
  explicit Line(const Array& array)
      : data(array.data), stride(array.data ? array.strides[0] : 0), width(array.width) {}
  char* data = nullptr;
  int64_t stride = 0, width = 0;

  template <size_t U>
  DEVICE std::array<int64_t, U> operator[](const std::array<int64_t, U>& at) const {
    return read_integers<U>(width, [&](int u) { return data + at[u] * stride; });
  }
  DEVICE int64_t operator[](int64_t at) const { return (*this)[Batch<int64_t, 1>{at}][0]; }

  DEVICE void set(int64_t at, int64_t value) const {
    width == 4 ? void(*reinterpret_cast<int32_t*>(data + at * stride) = value)
               : void(*reinterpret_cast<int64_t*>(data + at * stride) = value);
  }
};

// The first position in [low, high) whose value is at least `bound`, or `high`. The values ascend.
template <class Int, class ValueAt>
DEVICE Int first_from(const ValueAt& value_at, Int low, Int high, Int bound) {
  while (low < high) {
    const Int middle = low + (high - low) / 2;
    Int(value_at(middle)) < bound ? low = middle + 1 : high = middle;
  }
  return low;
}

// A `Sorted`.
struct Order {
  Order() = default;
  Order(const Sorted& sorted, int64_t count)
      : offsets(sorted.offsets),
        rows(sorted.order),
        others(sorted.others),
        groups(sorted.groups()),
        count(count) {}
  Line offsets, rows, others;
  Line cells;  // each group's, numbered line by line. Without data, that is the group's own number.
  int64_t groups, count;
};

// One of three values, by what a dimension is to the first operand, which is seen through an index.
// Columns share their ids; members that meet in a cell lie along the folded ones; and lines have
// ids and cells of their own.
inline int by_role(const Nest& nest, const Nest::Dim& dim, int column, int folded, int line) {
  return dim.folded() ? folded : dim.stride[nest.slot[0].by] ? line : column;
}

// A plan whose first part is the columns, and whose second is the rows: all else, line by line.
template <int N>
Plan<N, int64_t> columns_and_rows(const Nest& nest) {
  return {nest, 1, [&](const Nest::Dim& dim) { return by_role(nest, dim, 0, 2, 3); }};
}

// A nest of only the first operand and its ids.
Nest first_operand(Nest nest);

// The rows of a nest, sorted by the cells of its first operand.
class SortedRows {
 public:
  // There is a group for each cell, unless most would be empty or `by_member` is set. Then there is
  // one for each member, which starts where the members of its cell do: all of those are in the
  // group of their last.
  SortedRows(const Nest& nest, bool by_member);
  const Order& order() const { return order_; }

 private:
  Scratch memory_;
  Order order_;
};

}  // namespace paddle_ops::cuda
