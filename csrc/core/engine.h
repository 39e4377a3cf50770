// What operators are written in. csrc/cpu/backend.h and csrc/cuda/backend.h each define all of it.
//
// A loop's shape is that of its operands, broadcast together. `through(array, index)` is an operand
// whose coordinate along the axis comes from the index. Formulas are described in formula.h. An
// array that is stored in half precision may stand where a formula takes a float, except as the
// cells of a fold.
#pragma once

#include <functional>

#include "core/formula.h"
#include "core/sorted.h"

namespace paddle_ops {

// Each back end also defines `constexpr bool kCanLook`: whether an operator may read what a loop
// has written, without waiting for a device.

// Applies a formula to every element. Inputs may be seen through indices. An output may be the
// very same array as an input.
template <class F>
void map(const F& formula, Operands operands);

void copy(const Array& to, Operand from);

// out[index] = values, where the last of several members wins.
void assign(const Array& out, const Index& index, const Array& values);

// Folds term(operands[1...]) into operands[0], which is seen through an index and may be
// broadcast.
template <class C, class Term>
void accumulate(const Term& term, Operands operands);

// Applies a formula whose first operand, the state, is seen through an index. The members of each
// group come in the order of the axis. A formula may name a combiner `Joins`, if running it from
// some state is the same as running it from the identity and then combining the two; a back end
// can then split long groups.
template <class F>
void scan(const F& formula, Operands operands);

// Folds term(operands[1...]) along the dimensions where operands[0] is broadcast, and writes
// finish(operands[0], accumulator).
template <class C, class Term, class Finish>
void reduce(const Term& term, const Finish& finish, Operands operands);

// `accumulate` on sorted groups. operands[0] has the cells of the range alone. The others may be
// seen through the range's index and through one more, which is that of `Sorted::others`. With
// `if_empty`, the cells' old values count for nothing, and a cell without members gets that one.
// No term goes through more than about kShortSum additions in the accumulator's own type.
template <class C, class Term>
void accumulate_groups(const Term& term, const GroupRange& range, Operands operands,
                       const typename C::Acc* if_empty);

// `map` on the members of a range, with operands as above. It may also do the padding.
template <class F>
void map_groups(const F& formula, const GroupRange& range, Operands operands);

// Runs f, and returns whether its loops went without overflow, underflow and invalid operations
// such as 0 * inf. Only back ends that can look have it.
bool stays_in_range(const std::function<void()>& f, bool may_underflow = false);

// Writes 0, 1, 2, ... to a contiguous int64 array.
void enumerate(const Array& out);

// Fails if an id is out of range. Loops check the ids that they use, but only as they go.
void check(const Index& index);

// Fails unless the offsets ascend from 0 to the number of members. A back end may leave that to the
// loops that read them.
void check(const Sorted& sorted, int64_t members);

// Whether the ids of a line are known to ascend within their range.
bool ascends(const Index& index);

// Checks and sorts the ids of a line into those arrays of `out` that have data. Members that
// `padding` flags go last, unchecked. Without `out.order`, ids that ascend are quickest.
void sort(const Sorted& out, const Index& index, const Array* others, const Array* padding);

// Whether sorting a line of ids, each of which stands for a row this long, is the quicker way.
// `gathers` says that the members are mostly read through another index, so out of order anyway.
bool sorting_pays(const Index& index, int64_t row, bool gathers);

// A bound on the additions that one term goes through in `accumulate` over this many members. It
// need not be tight above kShortSum.
int64_t longest_sum(const Index& index, int64_t members);

// Work of several passes may go faster a slab at a time: a part of the cells, with their members.
// Slabs are independent, follow from the shapes and the ids alone, and may run loops of their own.
struct Slab {
  int64_t dim = 0, start = 0, length = 0;  // dimension 0 stands for the whole

  Array operator()(const Array& array) const {
    return dim ? array.narrowed(dim, start, length) : array;
  }
};
using SlabWork = std::function<void(const Slab&)>;

// Cuts along a dimension in which `may_cut` is not 0.
void for_each_slab(const Shape& cells, const Shape& may_cut, const SlabWork& f);
// Cuts along the axis of a sorted index.
void for_each_slab(const Index& index, const Sorted& sorted, int64_t row, const SlabWork& f);

}  // namespace paddle_ops
