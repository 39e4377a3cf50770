// Folding through an index with atomics, which beats a sort where few members meet.
#pragma once

#include "cuda/plan.h"

namespace paddle_ops::cuda {

template <class C>
constexpr bool is_extreme = false;
template <class A, bool kLargest>
constexpr bool is_extreme<Extreme<A, kLargest>> = true;

template <class C, class A = typename C::Acc>
constexpr bool has_native_add =
    std::is_same_v<C, Add<A>> && !is_half<A> && (is_complex<A> || sizeof(A) == 4 || sizeof(A) == 8);

template <class C, class A = typename C::Acc>
constexpr bool has_atomic =
    has_native_add<C> || std::is_same_v<C, AddTally> || (sizeof(A) >= 2 && sizeof(A) <= 8);

// Whether the result's bits are the same in any order.
template <class C>
constexpr bool is_exact = is_extreme<C> || is_integer<typename C::Acc>;

template <class C, class A>
DEVICE void combine_by_swapping(A* cell, A x) {
  using Word = std::conditional_t<sizeof(A) == 2, uint16_t, Wrapping<A>>;
  Word* const address = reinterpret_cast<Word*>(cell);
  for (Word seen = *static_cast<volatile Word*>(address);;) {
    Word next = __builtin_bit_cast(Word, C::combine(__builtin_bit_cast(A, seen), x));
    if constexpr (is_extreme<C>) {
      // Among zeros, and among NaNs, the greatest bits win, so that the order does not show.
      const Word bits = __builtin_bit_cast(Word, x);
      if (ties(__builtin_bit_cast(A, seen), x)) next = bits > seen ? bits : seen;
    }
    // Most members of a max lose without a write. If `seen` is stale, this one came earlier.
    if (next == seen) return;
    const Word found = atomic_swap_if(address, seen, next);
    if (found == seen) return;
    seen = found;
  }
}

template <class C, class A>
DEVICE void combine_atomically(A* cell, A x) {
  if constexpr (std::is_same_v<C, AddTally>) {
    atomic_add(&cell->sum, x.sum);
    atomic_add(&cell->count, x.count);
  } else if constexpr (has_native_add<C> && is_complex<A>) {
    combine_atomically<Add<typename A::Real>>(&cell->re, x.re);
    combine_atomically<Add<typename A::Real>>(&cell->im, x.im);
  } else if constexpr (std::is_same_v<C, Add<float>>) {
    // The device's float32 addition flushes subnormals to zero, which only a tiny term can show.
    (x < 0x1p-100f) & (x > -0x1p-100f) ? combine_by_swapping<C>(cell, x) : atomic_add(cell, x);
  } else if constexpr (has_native_add<C>) {
    atomic_add(cell, x);
  } else {
    combine_by_swapping<C>(cell, x);
  }
}

template <class C, class F>
struct FoldAtomically {
  F formula;
  Plan<Packs<F>::N> plan;

  DEVICE void operator()(int64_t item) const {
    const auto place = plan.resolved(plan.moved({}, 0, item));
    auto term = identities<C>();
    Packs<F>::apply(formula, plan, place, term);
    combine_atomically<C>(&plan.template element<0, typename C::Acc>(place), term.v[0]);
  }
};

template <class C, class F>
void fold_atomically(const F& formula, const Nest& nest) {
  // Without packs, a warp's atomics fall side by side.
  const Plan<Packs<F>::N> plan(nest, false);
  for_each(plan.items[0], FoldAtomically<C, F>{formula, plan});
}

}  // namespace paddle_ops::cuda
