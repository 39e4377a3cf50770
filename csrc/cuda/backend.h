// core/engine.h on CUDA. Everything is queued on the current stream, and nothing waits for it.
#pragma once

#include "core/engine.h"
#include "core/memory.h"
#include "cuda/atomic.h"
#include "cuda/fold.h"
#include "cuda/map.h"
#include "cuda/reduce.h"
#include "cuda/scan.h"

namespace paddle_ops {

constexpr bool kCanLook = false;

namespace cuda {

// gradcheck runs in double precision, and fails unless two runs give the same bits.
template <class Term, class = ParametersOf<Term>>
constexpr bool is_double_precision = false;
template <class Term, class T, class... Rest>
constexpr bool is_double_precision<Term, Parameters<T, Rest...>> =
    !is_integer<T> && std::is_same_v<T, Wide<T>>;

// Whether floating sums of this many members go through a sort: for its speed, or because torch is
// in deterministic mode. The host cannot look at the ids, so this follows from the shapes.
bool sums_in_order(const Index& index, int64_t members);

}  // namespace cuda

template <class F>
void map(const F& formula, Operands operands) {
  Nest nest(operands, 0);
  if (nest.numel) cuda::map_nest(formula, std::move(nest));
}

template <class F>
void scan(const F& formula, Operands operands) {
  const Nest nest(operands, 1);
  if (nest.numel) cuda::scan_sorted(formula, nest);
}

template <class C, class Term>
void accumulate(const Term& term, Operands operands) {
  Nest nest(operands, 1);
  if (nest.numel == 0) return;
  const Fold<C, Term> formula{term};
  if constexpr (cuda::has_atomic<C> && (cuda::is_exact<C> || !cuda::is_double_precision<Term>)) {
    if (cuda::is_exact<C> || !cuda::sums_in_order(*operands.begin()->index, nest.numel)) {
      return cuda::fold_atomically<C>(formula, std::move(nest));
    }
  }
  const cuda::SortedRows sorted(nest, /*by_member=*/false);
  cuda::fold_sorted<C>(formula, nest, sorted.order(), nullptr);
}

// A range is always the whole here.
template <class C, class Term>
void accumulate_groups(const Term& term, const GroupRange& range, Operands operands,
                       const typename C::Acc* if_empty) {
  std::vector<Operand> list(operands);
  list[0].index = &range.index;
  const Nest nest(list, 1);
  if (nest.numel == 0) return;
  const cuda::Order order(range.sorted, range.index.length());
  cuda::fold_sorted<C>(Fold<C, Term>{term}, nest, order, if_empty);
}

template <class F>
void map_groups(const F& formula, const GroupRange&, Operands operands) {
  map(formula, operands);
}

template <class C, class Term, class Finish>
void reduce(const Term& term, const Finish& finish, Operands operands) {
  Nest nest(operands, 1);
  if (nest.numel)
    return cuda::reduce_nest<C>(Fold<C, Term>{term}, finish, operands, std::move(nest));
  map(finish, {*operands.begin(), Constant<typename C::Acc>(C::identity())});
}

}  // namespace paddle_ops
