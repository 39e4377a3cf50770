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
template <class Values>
DEVICE int64_t first_from(const Values& values, int64_t low, int64_t high, int64_t bound) {
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    int64_t(values[middle]) < bound ? low = middle + 1 : high = middle;
  }
  return low;
}

// A `Sorted`.
struct Order {
  Order(const Sorted& sorted, int64_t count)
      : offsets(sorted.offsets),
        rows(sorted.order),
        others(sorted.others),
        groups(sorted.groups()),
        count(count) {}
  Line offsets, rows, others;
  int64_t groups, count;
};

// A plan whose first part is the columns, which share ids, and whose second is the rows: what
// folds into a cell, and then the lines that have ids of their own.
inline int row_rank(const Nest& nest, const Nest::Dim& dim) {
  return dim.folded() ? 1 : dim.stride[nest.slot[0].by] ? 2 : 0;
}

template <int N>
Plan<N, int64_t> rows_and_columns(const Nest& nest, int pack = 1) {
  return {nest, pack, [&](const Nest::Dim& dim) { return row_rank(nest, dim); }};
}

// The same of the first operand alone, which is seen through an index.
Plan<1, int64_t> cells_of(const Nest& nest);

// The rows of a nest, sorted by the cells of its first operand.
class SortedRows {
 public:
  // There is a group for each cell, unless most would be empty or `by_member` is set. Then there is
  // one for each member, which starts where the members of its cell do: all of those are in the
  // group of their last.
  SortedRows(const Nest& nest, bool by_member);
  Order order() const { return {sorted_, count_}; }

 private:
  int64_t count_;
  Scratch memory_;
  Sorted sorted_;
};

}  // namespace paddle_ops::cuda
