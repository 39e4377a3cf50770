// The CPU back end: the few kinds of loop that every operator is written in.
#pragma once

#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <functional>

#include "core/array.h"
#include "cpu/loops.h"

#define REGISTER_KERNELS(m) STABLE_TORCH_LIBRARY_IMPL(paddle_ops, CPU, m)

namespace paddle_ops {
namespace cpu {

// The loops of a reduction.
struct Reduction {
  Combiner combiner;
  Loop into_row;  // folds each column into one accumulator
  Loop into_one;  // folds each row into one accumulator
  Loop finish;    // (output, accumulator)
};

void run_map(const Loop* loop, Operands operands);
void run_scan(const Loop& loop, Operands operands);
void run_accumulate(const Loop& loop, const Combiner& combiner, Operands operands);
void run_reduce(const Reduction& reduction, Operands operands);

}  // namespace cpu

// Applies a formula to every element. Inputs may be seen through indices. An output may be the
// very same array as an input.
template <class F>
void map(const F& formula, Operands operands) {
  const cpu::Loop loop = cpu::loop_of(formula);
  cpu::run_map(&loop, operands);
}

inline void copy(const Array& to, Operand from) { cpu::run_map(nullptr, {to, from}); }

// Applies a formula whose first operand, the state, is seen through an index. The members of each
// group come in the order of the axis.
template <class F>
void scan(const F& formula, Operands operands) {
  cpu::run_scan(cpu::loop_of(formula, cpu::Loops<F>::indexed), operands);
}

// Folds term(operands[1...]) into operands[0], which is seen through an index and may be
// broadcast.
template <class C, class Term>
void accumulate(const Term& term, Operands operands) {
  using F = Fold<C, Term>;
  cpu::run_accumulate(cpu::loop_of(F{term}, cpu::Loops<F>::indexed), cpu::combiner_of<C>(),
                      operands);
}

// Folds term(operands[1...]) along the dimensions where operands[0] is broadcast, and writes
// finish(operands[0], accumulator).
template <class C, class Term, class Finish>
void reduce(const Term& term, const Finish& finish, Operands operands) {
  using F = Fold<C, Term>;
  const F fold{term};
  cpu::run_reduce({cpu::combiner_of<C>(), cpu::loop_of(fold, cpu::Loops<F>::into_row),
                   cpu::loop_of(fold, cpu::Loops<F>::template into_one<C>), cpu::loop_of(finish)},
                  operands);
}

// Work of several passes goes faster in independent slabs of about this many cells, which stay in
// cache from one pass to the next.
constexpr int64_t kSlabCells = 1 << 15;

// Calls f(0) ... f(count - 1), which are independent, and may run loops of their own.
void for_each_slab(int64_t count, const std::function<void(int64_t)>& f);

// Writes 0, 1, 2, ... to a contiguous int64 array.
void enumerate(const Array& out);

// Throws if an id is out of range. Loops check the ids that they use, but only as they go.
void check(const Index& index);

// A bound on how often one id occurs along the axis, where finding it is cheap beside a loop over
// `members` elements. It need not be tight above kShortSum.
int64_t most_repeats(const Index& index, int64_t members);

// Makes a tensor's device the one that loops and allocations use. There is only one CPU.
struct DeviceScope {
  explicit DeviceScope(AtenTensorHandle) {}
};
inline int32_t device_type() { return aoti_torch_device_type_cpu(); }
inline int32_t device_index() { return -1; }
// The dispatcher comes here only if every tensor is on the CPU.
inline bool is_on_this_device(AtenTensorHandle) { return true; }

// Readies fresh memory that is about to be written in full.
void prepare_pages(void* data, int64_t bytes);

}  // namespace paddle_ops
