// What operators are written in. csrc/cpu/backend.h and csrc/cuda/backend.h each define all of it.
//
// A loop's shape is that of its operands, broadcast together. `through(array, index)` is an operand
// whose coordinate along the axis comes from the index. Formulas are described in formula.h.
#pragma once

#include <functional>

#include "core/array.h"
#include "core/formula.h"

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

// Runs f, and returns whether its loops went without overflow, underflow and invalid operations
// such as 0 * inf. Only back ends that can look have it.
bool stays_in_range(const std::function<void()>& f, bool may_underflow = false);

// Writes 0, 1, 2, ... to a contiguous int64 array.
void enumerate(const Array& out);

// Fails if an id is out of range. Loops check the ids that they use, but only as they go.
void check(const Index& index);

// The index, with `longest_run` set if its ids ascend and that is worth knowing to this back end.
Index inspected(const Index& index);

// A bound on the additions that one term goes through in `accumulate` over this many members. It
// need not be tight above kShortSum.
int64_t longest_sum(const Index& index, int64_t members);

// Work of several passes may go faster in independent slabs of about this many cells.
int64_t slab_cells();

// Calls f(0) ... f(count - 1), which are independent, and may run loops of their own.
void for_each_slab(int64_t count, const std::function<void(int64_t)>& f);

// Readies fresh memory that is about to be written in full.
void prepare_pages(void* data, int64_t bytes);

}  // namespace paddle_ops
