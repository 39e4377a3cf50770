// Reductions along any dimensions. A team of threads shares each cell's members. Where that leaves
// the device idle, several blocks each take a chunk of the members, and a second launch joins
// those. The order follows from shapes, strides and alignment alone.
#pragma once

#include "cuda/packs.h"

namespace paddle_ops::cuda {

// The plan's first part is the cells, and its second the members.
template <int N>
Plan<N> cells_and_members(const Nest& nest, int pack) {
  return Plan<N>(nest, pack, [](const Nest::Dim& dim) { return 2 * dim.folded(); });
}

// How the items of one launch are shared out.
struct Shares {
  Shares(const Nest& nest, int pack, int batch);
  bool packs_members;  // or else cells
  bool has_lines;      // whether a cell's members lie along one dimension, and share their ids
  Teams teams;
  Divisor<int32_t> slabs;  // the blocks that cover the cells once
  int32_t chunks;
};

// What a launch does with a cell's accumulator.
enum class Ending { kFinish, kStore, kResume };

// F folds a member, and Finish writes an output. Unless it is finished, each chunk has an output of
// its own, `chunk_bytes` further on.
template <class C, class F, class Finish, int V>
struct ReduceBlock {
  using Acc = typename C::Acc;
  static constexpr int N = Packs<F>::N, U = Packs<F>::batch_size(V, V > 1 ? 4 : 8);
  F formula;
  Finish finish;
  Shares shares;
  Ending ending;
  int64_t chunk_bytes;
  Plan<N> plan;

  DEVICE void operator()(const Block& block) const {
    const Teams& teams = shares.teams;
    const int32_t chunk = shares.slabs.quotient(block.number);
    const uint32_t slab = block.number - chunk * shares.slabs.value;
    Own<Pack<Acc, V>> parts;
    Own<char*> out;
    block.each([&](int thread) {
      const uint32_t cell = teams.item(slab, thread);
      parts[thread] = pack_of<V>(C::identity());
      out[thread] = nullptr;
      if (cell >= uint32_t(plan.items[0])) return;
      const auto start = plan.template place<0>(cell);
      fold(parts[thread], start, chunk * teams.seats + teams.seat(thread));
      if (teams.seat(thread) == 0) out[thread] = plan.slot[0].data + start[0] + chunk * chunk_bytes;
    });
    // One cell of a pack at a time, so that this code stands once.
    ROLLED for (int i = 0; i < (shares.packs_members ? 1 : V); ++i) {
      Own<Acc> total;
      block.each([&](int thread) { total[thread] = take_first(parts[thread]); });
      teams.join<C, false>(block, total);
      block.each([&](int thread) {
        if (out[thread]) write(out[thread] + i * plan.slot[0].step, total[thread]);
      });
    }
  }

  template <class Place>
  DEVICE void fold(Pack<Acc, V>& acc, const Place& start, uint32_t first) const {
    const int32_t step = shares.chunks * shares.teams.seats, end = plan.items[1];
    if (shares.has_lines) {  // whole batches, in as few instructions as possible
      const auto origin = plan.addresses(Batch<Place, 1>{start});
      ROLLED for (; first + (U - 1) * step < uint32_t(end); first += U * step) {
        Batch<int32_t, U> numbers;
        Batch<bool, U> all;
        UNROLLED for (int u = 0; u < U; ++u) numbers[u] = first + u * step, all[u] = true;
        Packs<F>::template apply<V>(formula, plan.slot, plan.template along<1>(origin, numbers),
                                    all, acc);
      }
    }
    constexpr int kFewer = (U + 1) / 2;  // since each address takes more registers here
    ROLLED for (; first < uint32_t(end); first += kFewer * step) {
      const Run<int32_t, kFewer> run(first, step, end);
      const auto at = plan.addresses(plan.template moved<1>(start, run.numbers));
      Packs<F>::template apply<V>(formula, plan.slot, at, run.exists, acc);
    }
    if (shares.packs_members) {
      UNROLLED for (int i = 1; i < V; ++i) acc.v[0] = C::combine(acc.v[0], acc.v[i]);
    }
  }

  DEVICE static Acc take_first(Pack<Acc, V>& pack) {
    const Acc first = pack.v[0];
    UNROLLED for (int i = 1; i < V; ++i) pack.v[i - 1] = pack.v[i];
    return first;
  }

  DEVICE void write(char* at, Acc total) const {
    if (ending == Ending::kFinish) {
      return finish(element_at<typename Packs<Finish>::State>(at), total);
    }
    Acc& partial = element_at<Acc>(at);
    partial = ending == Ending::kResume ? C::combine(partial, total) : total;
  }

  static Shares shares_of(const Nest& nest) { return Shares(nest, V, U); }

  // With `chunks` in place of those that the nest would choose.
  static void run(const F& formula, const Finish& finish, const Nest& nest, int chunks,
                  Ending ending = Ending::kFinish, int64_t chunk_bytes = 0) {
    ReduceBlock kernel{formula, finish,      shares_of(nest),
                       ending,  chunk_bytes, cells_and_members<N>(nest, V)};
    kernel.shares.chunks = chunks;
    launch(kernel, int64_t(kernel.shares.slabs.value) * chunks, kThreads * sizeof(Acc));
  }
};

template <class C, class F, class Finish>
void reduce_nest(const F& formula, const Finish& finish, Operands operands, Nest whole) {
  using Acc = typename C::Acc;
  const auto with_kernel = [](const Nest& nest, const auto& work) {
    dispatch_pack<F>(can_pack(nest, 1, 1),
                     [&]<int V>() { work.template operator()<ReduceBlock<C, F, Finish, V>>(); });
  };
  const auto run = [&](const Nest& nest, int chunks, Ending ending, int64_t chunk_bytes) {
    with_kernel(nest,
                [&]<class K>() { K::run(formula, finish, nest, chunks, ending, chunk_bytes); });
  };
  const std::vector<Piece> pieces = pieces_of(std::move(whole));
  int chunks;
  with_kernel(pieces[0].nest, [&]<class K>() { chunks = K::shares_of(pieces[0].nest).chunks; });
  const Array& out = *operands.begin()->array;
  const int64_t chunk_bytes = numel(out.sizes) * sizeof(Acc);
  chunks =
      std::clamp<int64_t>(kMaxReach / chunk_bytes, 1, chunks);  // so the join takes all at once
  if (chunks == 1 && std::ranges::none_of(pieces, &Piece::resumes)) {
    for (const Piece& piece : pieces) run(piece.nest, 1, Ending::kFinish, 0);
    return;
  }

  Shape shape = out.sizes;
  shape.insert(0, chunks);
  const Scratch memory(chunks * chunk_bytes);
  const Array partials = contiguous_array(memory.as<Acc>(), sizeof(Acc), shape);
  const Array first = contiguous_array(memory.as<Acc>(), sizeof(Acc), out.sizes);
  std::vector<Operand> to_partials(operands);
  to_partials[0] = first;
  for (const Piece& piece : pieces_of(Nest(to_partials, 1))) {
    run(piece.nest, chunks, piece.resumes ? Ending::kResume : Ending::kStore, chunk_bytes);
  }
  for (const Piece& piece : pieces_of(Nest(Operands{out, partials}, 1))) {
    ReduceBlock<C, Fold<C, Itself<Acc>>, Finish, 1>::run({}, finish, piece.nest, 1);
  }
}

}  // namespace paddle_ops::cuda
