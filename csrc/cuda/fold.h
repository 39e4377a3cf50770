// A fold over sorted groups. A team of threads in one warp takes a group, for one item of the
// columns, and keeps its cell in registers.
//
// The sorted order is also cut into chunks. A hub, a group that is longer than a chunk, leaves each
// chunk that starts within it to another team, and further launches add those parts to its cell. So
// the work is even however skewed the ids are, and its order follows from the ids and sizes alone.
#pragma once

#include "cuda/packs.h"
#include "cuda/sort.h"

namespace paddle_ops::cuda {

struct Folding : Order {
  // With `numbers_cells`, group g has cell g. Else its cell is where its first member points.
  Folding(const Nest& nest, const Order& order, bool numbers_cells, int pack);
  bool numbers_cells;
  bool needs_rows;  // whether anything is read by a member's position
  Teams teams;
  int chunk_bits;
  int64_t chunks;  // 0 if there can be no hub

  struct Members {
    int64_t start, end;
  };

  // Plans may come from the caller, so all that is read from one is checked.
  DEVICE Members members_of(int64_t group) const {
    const auto [start, end] = offsets[Batch<int64_t, 2>{group, group + 1}];
    DEVICE_ASSERT(0 <= start && start <= end && end <= count && (group || !start) &&
                  "the plan's offsets must ascend");
    return {start, end};
  }

  template <size_t U>
  DEVICE std::array<int64_t, U> rows_at(const std::array<int64_t, U>& at) const {
    auto found = rows[at];
    Ids{nullptr, count, 0, 0}.check(found);
    return found;
  }

  DEVICE bool is_hub(Members members) const {
    return members.end - members.start > 1 << chunk_bits;
  }

  // Where a group's cell is in a column, and its position along the axis.
  template <class Plan>
  DEVICE char* cell_of(const Plan& plan, typename Plan::Place place, int64_t group, int64_t start,
                       int64_t& position) const {
    position = group;
    if (!numbers_cells) {
      const auto places = plan.template moved<1>(place, rows_at(Batch<int64_t, 1>{start}));
      place = places[0];
      position = plan.template positions<0>(places)[0];
    }
    return plan.slot[0].data + place[0] + position * plan.slot[0].jump;
  }
};

template <class C, class F, int V>
struct FoldBlock {
  using Acc = Pack<typename C::Acc, V>;
  static constexpr int U = Packs<F>::batch_size(V);
  F formula;
  Folding folding;
  bool overwrites;
  typename C::Acc if_empty;
  int64_t* hubs;  // the hub that each chunk is a part of, or -1
  Acc* parts;     // [chunks, columns]
  Plan<Packs<F>::N, int64_t> plan;

  // What a team does. It writes its result to `target`, if there is one.
  struct Task {
    Acc* target = nullptr;
    bool adds, is_empty;
  };

  DEVICE void operator()(const Block& block) const {
    Own<Acc> acc;
    Own<Task> task;
    block.each([&](int thread) {
      acc[thread] = pack_of<V>(C::identity());
      task[thread] = fold(acc[thread], folding.teams.item(int64_t(block.number), thread),
                          folding.teams.seat(thread));
    });
    folding.teams.template join<Packed<C>, true>(block, acc);
    block.each([&](int thread) {
      const auto [target, adds, is_empty] = task[thread];
      if (!target || folding.teams.seat(thread)) return;
      *target = adds       ? Packed<C>::combine(*target, acc[thread])
                : is_empty ? pack_of<V>(if_empty)
                           : acc[thread];
    });
  }

  // The chunks' teams come first, since they take longest.
  DEVICE Task fold(Acc& acc, int64_t item, int seat) const {
    const int64_t number = item / plan.items[0], column = item - number * plan.items[0];
    const bool is_chunk = number < folding.chunks;
    const int64_t chunk_start = number << folding.chunk_bits;
    const int64_t group =
        is_chunk ? first_from(folding.offsets, 1, folding.groups + 1, chunk_start + 1) - 1
                 : number - folding.chunks;
    Folding::Members members{};
    if (group < folding.groups) members = folding.members_of(group);
    const bool is_hub = folding.is_hub(members), is_part = is_hub && members.start < chunk_start;
    if (is_chunk && column == 0 && seat == 0) hubs[number] = is_part ? group : -1;
    const bool is_empty = members.start == members.end;
    if (is_chunk ? !is_part : group >= folding.groups || (is_empty && !overwrites)) return {};

    const auto place = plan.template place<0>(column);
    int64_t position;
    Acc* const cell =
        reinterpret_cast<Acc*>(folding.cell_of(plan, place, group, members.start, position));
    if (is_chunk) members.start = chunk_start;
    if (is_hub) {
      members.end =
          std::min(members.end, ((members.start >> folding.chunk_bits) + 1) << folding.chunk_bits);
    }
    const int count = members.end - members.start, seats = folding.teams.seats;
    ROLLED for (int first = seat; first < count; first += U * seats) {
      fold_batch(acc, place, position, members.start, Run<int32_t, U>(first, seats, count));
    }
    return {is_chunk ? parts + item : cell, !is_chunk && !overwrites, is_empty};
  }

  template <class Place>
  DEVICE void fold_batch(Acc& acc, const Place& column, int64_t position, int64_t start,
                         const Run<int32_t, U>& run) const {
    Batch<int64_t, U> at, own, others{};
    UNROLLED for (int u = 0; u < U; ++u) at[u] = start + run.numbers[u], own[u] = position;
    if (folding.others.data) others = folding.others[at];
    const auto places =
        plan.template moved<1>(column, folding.needs_rows ? folding.rows_at(at) : at);
    if (folding.others.data) {
      plan.ids[1].check(others);
    } else if (plan.ids[1].data) {
      others = plan.template positions<1>(places);
    }
    Packs<F>::template apply<V>(formula, plan.slot, plan.addresses(places, own, others), run.count,
                                acc);
  }
};

// One level of a tree that adds up each hub's parts in place: the first of every `fan_in` parts
// that are `spacing` apart takes in the others. The root goes to the cell.
template <class C>
struct JoinParts {
  using Acc = typename C::Acc;
  static constexpr int U = 8;
  Folding folding;
  const int64_t* hubs;
  Acc* parts;
  int64_t spacing, fan_in;
  Plan<1, int64_t> plan;

  DEVICE void operator()(int64_t item) const {
    const int64_t columns = plan.items[0], chunk = item / columns, hub = hubs[chunk];
    if (hub < 0) return;
    const auto [start, end] = folding.members_of(hub);
    const int64_t first = (start >> folding.chunk_bits) + 1, reach = spacing * fan_in;
    const int64_t count = ((end - 1) >> folding.chunk_bits) + 1 - first, rank = chunk - first;
    if (rank % reach || (spacing > 1 && count <= spacing)) return;
    const int64_t last = item + std::min(count - rank, reach) * columns, step = spacing * columns;
    Acc total = C::identity();
    ROLLED for (int64_t at = item; at < last; at += U * step) {
      const Run<int64_t, U> run(at, step, last);
      Batch<Acc, U> terms;
      UNROLLED for (int u = 0; u < U; ++u) terms[u] = parts[run.numbers[u]];
      UNROLLED for (int u = 0; u < U; ++u) {
        if (u < run.count) total = C::combine(total, terms[u]);
      }
    }
    if (count > reach) return void(parts[item] = total);
    int64_t position;
    Acc& cell = *reinterpret_cast<Acc*>(folding.cell_of(
        plan, plan.template place<0>(item - chunk * columns), hub, start, position));
    cell = C::combine(cell, total);
  }
};

// As few levels as keep the fan-in, and with it the longest chain of additions, short.
int64_t fan_in_for(int64_t chunks);

// With `if_empty`, the cells' old values count for nothing, and one without members gets that.
template <class C, class F>
void fold_sorted(const F& formula, const Nest& nest, const Order& order, bool numbers_cells,
                 const typename C::Acc* if_empty) {
  using Acc = typename C::Acc;
  const bool packs = can_pack(nest, 0, 1) && row_rank(nest, nest.dims[0]) == 0;
  dispatch_pack<F>(packs, [&]<int V>() {
    const Folding folding(nest, order, numbers_cells, V);
    FoldBlock<C, F, V> kernel{formula,
                              folding,
                              bool(if_empty),
                              if_empty ? *if_empty : Acc{},
                              nullptr,
                              nullptr,
                              rows_and_columns<Packs<F>::N>(nest, V)};
    const int64_t columns = kernel.plan.items[0], chunks = folding.chunks;
    const int64_t part_bytes = ceil_div(chunks * columns * V * sizeof(Acc), 8) * 8;
    const Scratch memory = chunks ? Scratch(part_bytes + chunks * 8) : Scratch();
    kernel.parts = memory.as<Pack<Acc, V>>();
    kernel.hubs = memory.as<int64_t>() + part_bytes / 8;
    launch(kernel, folding.teams.blocks_for((chunks + order.groups) * columns));
    if (!chunks) return;
    JoinParts<C> join{folding, kernel.hubs,        memory.as<Acc>(),
                      1,       fan_in_for(chunks), cells_of(nest)};
    for (; join.spacing < chunks; join.spacing *= join.fan_in) for_each(chunks * columns * V, join);
  });
}

}  // namespace paddle_ops::cuda
