// A formula on every item.
#pragma once

#include "cuda/packs.h"

namespace paddle_ops::cuda {

template <class F, int V>
struct MapBlock {
  static constexpr int U = Packs<F>::batch_size(V);
  F formula;
  Plan<Packs<F>::N> plan;

  DEVICE void operator()(const Block& block) const {
    block.each([&](int thread) {
      const uint32_t first = block.number * (kThreads * U) + thread;
      if (first >= uint32_t(plan.items[0])) return;
      const Run<int32_t, U> run(first, kThreads, plan.items[0]);
      const auto at = plan.addresses_of(run.numbers);
      Batch<Pack<typename Packs<F>::State, V>, U> out{};
      Packs<F>::template apply<V>(formula, plan.slot, at, run.exists, out);
      store(plan.slot[0], at[0], run.exists, out);
    });
  }
};

template <class F>
void map_nest(const F& formula, Nest whole) {
  for (const Piece& piece : pieces_of(std::move(whole))) {
    dispatch_pack<F>(can_pack(piece.nest, 0, ParametersOf<F>::kWritten), [&]<int V>() {
      const MapBlock<F, V> kernel{formula, {piece.nest, V}};
      launch(kernel, ceil_div(kernel.plan.items[0], kThreads * kernel.U));
    });
  }
}

}  // namespace paddle_ops::cuda
