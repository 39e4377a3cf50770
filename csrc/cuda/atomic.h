// Folding through an index with atomics, which beats a sort where few members meet.
#pragma once

#include "cuda/packs.h"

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
  } else if constexpr (std::is_same_v<C, Max<int64_t>>) {
    atomic_max(cell, x);
  } else {
    combine_by_swapping<C>(cell, x);
  }
}

// Atomics on one address wait for each other, so members meet before they reach memory: a thread
// takes neighbours along the axis, which in sorted ids share their cell, and a block keeps the
// first cells that it meets in shared memory, among which are nearly all the frequent ones.
template <class C, class F>
struct AtomicBlock {
  using Acc = typename C::Acc;
  static constexpr int U = 4, kCached = 1024;
  struct Cache {
    uint64_t cells[kCached];  // their addresses, or 0
    Acc parts[kCached];
  };

  F formula;
  Divisor<int32_t> row;  // items from one member of a cell to the next
  int rounds;            // batches for each thread
  Plan<Packs<F>::N> plan;

  DEVICE void operator()(const Block& block) const {
    Cache& cache = *reinterpret_cast<Cache*>(block.shared);
    block.step([&](int thread) {
      for (int i = thread; i < kCached; i += kThreads)
        cache.cells[i] = 0, cache.parts[i] = C::identity();
    });
    block.step([&](int thread) {
      ROLLED for (int round = 0; round < rounds; ++round) {
        const uint32_t number = (block.number * rounds + round) * kThreads + thread;
        const uint32_t first = number + uint32_t(row.quotient(number)) * (U - 1) * row.value;
        if (first < uint32_t(plan.items[0]))
          fold(cache, Run<int32_t, U>(first, row.value, plan.items[0]));
      }
    });
    block.each([&](int thread) {
      ROLLED for (int i = thread; i < kCached; i += kThreads) {
        Acc* const cell = reinterpret_cast<Acc*>(cache.cells[i]);
        if (cell) combine_atomically<C>(in_global_memory(cell), cache.parts[i]);
      }
    });
  }

  DEVICE void fold(Cache& cache, const Run<int32_t, U>& run) const {
    const auto at = plan.addresses(plan.template moved<0>({}, run.numbers));
    Batch<Pack<Acc, 1>, U> terms;
    UNROLLED for (auto& term : terms) term.v[0] = C::identity();
    Packs<F>::template apply<1>(formula, plan.slot, at, run.exists, terms);
    UNROLLED for (int u = 0; u < U; ++u) {
      if (u + 1 < U && run.exists[u + 1] && at[0][u] == at[0][u + 1]) {
        terms[u + 1] = Packed<C>::combine(terms[u], terms[u + 1]);
      } else if (run.exists[u]) {
        add(cache, reinterpret_cast<Acc*>(at[0][u]), terms[u].v[0]);
      }
    }
  }

  DEVICE static void add(Cache& cache, Acc* cell, Acc term) {
    const uint64_t address = reinterpret_cast<uint64_t>(cell);
    const int i = address / sizeof(Acc) % kCached;
    uint64_t owner = *static_cast<volatile uint64_t*>(&cache.cells[i]);
    if (!owner) owner = atomic_swap_if<uint64_t>(&cache.cells[i], 0, address);
    if (!owner || owner == address) return combine_atomically<C>(&cache.parts[i], term);
    combine_atomically<C>(in_global_memory(cell), term);
  }
};

// The elements inside the first dimension along which members meet, within reason.
int64_t row_of(const Nest& nest);

template <class C, class F>
void fold_atomically(const F& formula, Nest whole) {
  using Kernel = AtomicBlock<C, F>;
  constexpr int64_t kMostRounds = 16;
  for (const Piece& piece : pieces_of(std::move(whole))) {
    const int64_t row = row_of(piece.nest);
    const int64_t batches = ceil_div(piece.nest.numel, row * Kernel::U) * row;
    const int rounds = std::clamp<int64_t>(batches / (4 * kBusyThreads), 1, kMostRounds);
    // Without packs, a warp's atomics fall side by side.
    launch(Kernel{formula, Divisor<int32_t>(row), rounds, {piece.nest, 1}},
           ceil_div(batches, rounds * kThreads), sizeof(typename Kernel::Cache));
  }
}

}  // namespace paddle_ops::cuda
