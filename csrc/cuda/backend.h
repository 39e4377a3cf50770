// core/engine.h on CUDA. Everything is queued on the current stream, and nothing waits for it.
#pragma once

#include "core/engine.h"
#include "core/memory.h"
#include "cuda/atomic.h"
#include "cuda/reduce.h"
#include "cuda/sorted_rows.h"

namespace paddle_ops {

constexpr bool kCanLook = false, kReadsOthers = false;

namespace cuda {

template <class F>
struct MapItem {
  F formula;
  Plan<Packs<F>::N> plan;

  DEVICE void operator()(int64_t item) const {
    const auto place = plan.resolved(plan.moved({}, 0, item));
    Pack<typename Packs<F>::State> out{};
    Packs<F>::apply(formula, plan, place, out);
    plan.template store<0>(place, out);
  }
};

// gradcheck runs in double precision, and fails unless two runs give the same bits.
template <class Term, class = ParametersOf<Term>>
constexpr bool is_double_precision = false;
template <class Term, class T, class... Rest>
constexpr bool is_double_precision<Term, Parameters<T, Rest...>> =
    !is_integer<T> && std::is_same_v<T, Wide<T>>;

// Whether a sort is the quicker way to fold this many members. The host cannot look at the ids, so
// this follows from the shapes.
bool prefers_sort(const Index& index, int64_t members);

// Writes one constant to the cells that have members, and another to the others.
void start_cells(const Array& cells, const GroupRange& range, const Array& named,
                 const Array& empty);

// torch.are_deterministic_algorithms_enabled()
bool wants_determinism();

}  // namespace cuda

template <class F>
void map(const F& formula, Operands operands) {
  const Nest nest(operands, 0);
  if (nest.numel == 0) return;
  const cuda::Plan<cuda::Packs<F>::N> plan(nest, true);
  cuda::for_each(plan.items[0], cuda::MapItem<F>{formula, plan});
}

template <class F>
void scan(const F& formula, Operands operands) {
  const Nest nest(operands, 1);
  if (nest.numel) cuda::scan_sorted(formula, nest);
}

template <class C, class Term>
void accumulate(const Term& term, Operands operands) {
  const Nest nest(operands, 1);
  if (nest.numel == 0) return;
  const Fold<C, Term> formula{term};
  if constexpr (cuda::has_atomic<C> && !cuda::is_double_precision<Term>) {
    if (!cuda::prefers_sort(*operands.begin()->index, nest.numel) &&
        (cuda::is_exact<C> || !cuda::wants_determinism())) {
      return cuda::fold_atomically<C>(formula, nest);
    }
  }
  cuda::fold_sorted<C>(formula, nest, cuda::SortedRows(nest));
}

// A range is always the whole here.
template <class C, class Term>
void accumulate_groups(const Term& term, const GroupRange& range, Operands operands,
                       const typename C::Acc* if_empty) {
  using Start = Constant<typename C::Acc>;
  std::vector<Operand> list(operands);
  if (if_empty) cuda::start_cells(*list[0].array, range, Start(C::identity()), Start(*if_empty));
  list[0].index = &range.index;
  const Nest nest(list, 1);
  if (nest.numel) cuda::fold_sorted<C>(Fold<C, Term>{term}, nest, cuda::SortedRows(range));
}

template <class F>
void map_groups(const F& formula, const GroupRange&, Operands operands) {
  map(formula, operands);
}

template <class C, class Term, class Finish>
void reduce(const Term& term, const Finish& finish, Operands operands) {
  const Nest nest(operands, 1);
  if (nest.numel) return cuda::reduce_nest<C>(Fold<C, Term>{term}, finish, operands, nest);
  map(finish, {*operands.begin(), Constant<typename C::Acc>(C::identity())});
}

}  // namespace paddle_ops
