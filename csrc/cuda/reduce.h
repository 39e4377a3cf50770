// Reductions along any dimensions. A team of threads shares each cell's members, and joins its
// parts in shared memory. Where that leaves the device idle, several blocks each take a chunk of
// the members, and a second launch joins those. The order follows from shapes, strides and
// alignment alone.
#pragma once

#include <bit>

#include "cuda/plan.h"

namespace paddle_ops::cuda {

constexpr int64_t kBusyBlocks = 1024;  // enough to fill any current device

struct Teams {
  int size;             // threads for each item of cells
  bool are_neighbours;  // whether they sit side by side, as they must when members do
  int64_t slabs;        // blocks that cover the cells once
  int64_t chunks;

  Teams(int64_t cells, int64_t members, bool members_are_inner)
      : are_neighbours(members_are_inner) {
    // A thread should get a few members, and a warp should read one stretch of memory.
    const int64_t useful = std::bit_ceil(uint64_t(ceil_div(members, 4)));
    const int64_t across = std::min<int64_t>(std::bit_ceil(uint64_t(cells)), 32);
    const bool enough_cells = cells >= kBusyBlocks * kThreads;
    size = std::min(useful, members_are_inner ? kThreads : enough_cells ? 1 : kThreads / across);
    slabs = ceil_div(cells, kThreads / size);
    chunks = std::clamp<int64_t>(members / size / 16, 1, ceil_div(kBusyBlocks, slabs));
  }
};

// The plan's first part is the cells, and its second the members. F folds a member, and Finish
// writes an output; with several chunks, each has an output of its own `chunk_bytes` further on.
template <class C, class F, class Finish>
struct ReduceBlock {
  using Acc = typename C::Acc;
  using Out = typename Packs<Finish>::State;
  static constexpr int N = Packs<F>::N;
  F formula;
  Finish finish;
  Plan<N> plan;
  Teams teams;
  bool is_partial;  // the output is accumulators, not yet finished
  int64_t chunk_bytes;

  DEVICE void operator()(const Block& block) const {
    Pack<Acc>* const parts = reinterpret_cast<Pack<Acc>*>(block.shared);
    const int teams_here = kThreads / teams.size, gap = teams.are_neighbours ? 1 : teams_here;
    const auto seat = [&](int thread) { return thread / gap % teams.size; };
    for (int64_t task = block.number; task < teams.slabs * teams.chunks; task += block.count) {
      const int64_t chunk = task / teams.slabs, slab = task - chunk * teams.slabs;
      const auto cell = [&](int thread) {
        return slab * teams_here +
               (teams.are_neighbours ? thread / teams.size : thread % teams_here);
      };
      block.step([&](int thread) {
        if (cell(thread) < plan.items[0]) parts[thread] = fold(cell(thread), chunk, seat(thread));
      });
      for (int half = teams.size / 2; half > 0; half /= 2) {
        block.step([&](int thread) {
          if (cell(thread) >= plan.items[0] || seat(thread) >= half) return;
          parts[thread] = combined<C>(parts[thread], parts[thread + half * gap]);
        });
      }
      block.step([&](int thread) {
        if (cell(thread) < plan.items[0] && seat(thread) == 0)
          write(cell(thread), chunk, parts[thread]);
      });
    }
  }

  DEVICE Pack<Acc> fold(int64_t cell, int64_t chunk, int seat) const {
    const Place<N> start = plan.moved({}, 0, cell);
    Pack<Acc> acc = identities<C>();
    const int64_t step = teams.chunks * teams.size;
    for (int64_t m = chunk * teams.size + seat; m < plan.items[1]; m += step) {
      Packs<F>::apply(formula, plan, plan.resolved(plan.moved(start, 1, m)), acc);
    }
    return acc;
  }

  DEVICE void write(int64_t cell, int64_t chunk, Pack<Acc> acc) const {
    Place<N> place = plan.moved({}, 0, cell);
    place.offset[0] += chunk * chunk_bytes;
    if (plan.packed_dim >= plan.split) {  // the packs were of members
      for (int i = 1; i < kPack; ++i) acc.v[0] = C::combine(acc.v[0], acc.v[i]);
    }
    for (int i = 0; i < kPack; ++i) {
      if (i >= place.count) break;
      if (is_partial) {
        plan.template element<0, Acc>(place, i) = acc.v[i];
      } else {
        finish(plan.template element<0, Out>(place, i), acc.v[i]);
      }
    }
  }
};

template <class C, class F, class Finish>
ReduceBlock<C, F, Finish> plan_reduction(const F& formula, const Finish& finish, const Nest& nest) {
  const Plan<Packs<F>::N> plan(nest, true, [](const Nest::Dim& dim) { return int(dim.folded()); });
  const Teams teams(plan.items[0], plan.items[1], !nest.dims.empty() && nest.dims[0].folded());
  return {formula, finish, plan, teams, false, 0};
}

template <class Kernel>
void launch_reduction(const Kernel& kernel) {
  launch(kernel, std::min(kernel.teams.slabs * kernel.teams.chunks, kMaxBlocks),
         kThreads * sizeof(Pack<typename Kernel::Acc>));
}

template <class C, class F, class Finish>
void reduce_nest(const F& formula, const Finish& finish, Operands operands, const Nest& nest) {
  using Acc = typename C::Acc;
  auto whole = plan_reduction<C>(formula, finish, nest);
  const int64_t chunks = whole.teams.chunks;
  if (chunks == 1) return launch_reduction(whole);

  const Array& out = *operands.begin()->array;
  Shape shape = out.sizes;
  shape.insert(0, chunks);
  const Scratch memory(numel(shape) * sizeof(Acc));
  const Array partials = contiguous_array(memory.as<Acc>(), sizeof(Acc), shape);
  const Array first = contiguous_array(memory.as<Acc>(), sizeof(Acc), out.sizes);
  std::vector<Operand> to_partials(operands);
  to_partials[0] = first;
  auto parts = plan_reduction<C>(formula, finish, Nest(to_partials, 1));
  parts.teams.chunks = chunks;
  parts.is_partial = true;
  parts.chunk_bytes = numel(out.sizes) * sizeof(Acc);
  launch_reduction(parts);

  auto join = plan_reduction<C>(Fold<C, Itself<Acc>>{}, finish, Nest(Operands{out, partials}, 1));
  join.teams.chunks = 1;
  launch_reduction(join);
}

}  // namespace paddle_ops::cuda
