// The members of an index that is a single line, in the order of their groups.
#pragma once

#include "core/array.h"

namespace paddle_ops {

// 1-D arrays of int32 or int64. Members keep their order within a group.
struct Sorted {
  // Where each group starts, then where the padding does, and the end.
  Array offsets;
  // The position of each member along the axis. It has no data if the ids ascend.
  Array order;
  // The ids of one more index in the same order, such as an edge's source. It may have no data.
  Array others;

  int64_t groups() const { return offsets.sizes[0] - 2; }
};

// Groups [first, first + count) of a sorted index.
struct GroupRange {
  const Index& index;
  const Sorted& sorted;
  int64_t first, count;
};

}  // namespace paddle_ops
