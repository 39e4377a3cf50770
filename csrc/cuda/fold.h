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

// What is known of a fold before its formula.
struct Folding : Order {
  Folding(const Nest& nest, const Order& order);
  int64_t row;      // the elements in the columns
  int64_t folded;   // the members that a line has for each column
  bool needs_rows;  // whether anything is read by a member's position
  bool is_plain;    // whether 32 bits count everything, and members lie along one dimension
  int seats, chunk_bits;
  int64_t chunks;  // 0 if there can be no hub
};

// Finds a group's members and its cell. The plan's first part is the columns and then the lines,
// and its second the dimensions that fold. Int is int32_t for a plain fold.
template <int N, class Int>
struct GroupReader {
  GroupReader(const Nest& nest, const Folding& folding, int pack)
      : folding(folding),
        columns(folding.row / pack),
        cells_in_a_line(nest.slot[nest.slot[0].by].index->size),
        plan(nest, pack, [&](const Nest::Dim& dim) { return by_role(nest, dim, 0, 2, 1); }) {
    for (int k = 0; k < N; ++k) other_jump[k] = plan.slot[k].by == 1 ? plan.slot[k].jump : 0;
  }

  Folding folding;
  Divisor<Int> columns, cells_in_a_line;
  Plan<N, Int> plan;
  Int other_jump[N];

  template <size_t U>
  DEVICE static std::array<Int, U> read(const Line& line, std::array<Int, U> at) {
    if constexpr (sizeof(Int) == 8) {
      return line[at];
    } else {
      UNROLLED for (Int& each : at) each = reinterpret_cast<const Int*>(line.data)[each];
      return at;
    }
  }

  struct Members {
    Int start, end;
  };

  // Plans may come from the caller, so all that is read from one is checked.
  DEVICE Members members_of(Int group) const {
    const auto [start, end] = read(folding.offsets, Batch<Int, 2>{group, group + 1});
    DEVICE_ASSERT((0 <= start) & (start <= end) & (end <= Int(folding.count)) & (group || !start) &&
                  "the plan's offsets must ascend");
    return {start, end};
  }

  // The group with a member at this place in the order. After the last comes the padding.
  DEVICE Int group_at(Int at) const {
    const auto offset = [&](Int group) { return read(folding.offsets, Batch<Int, 1>{group})[0]; };
    return first_from<Int>(offset, 1, folding.groups + 1, at + 1) - 1;
  }

  struct Origin {
    typename Plan<N, Int>::template Addresses<1> at;  // of the first row, and 0 for the other ids
    char* other_ids;
    Int first_row;
  };

  DEVICE Origin origin_of(Int group, Int column) const {
    const Int cell = folding.cells.data ? read(folding.cells, Batch<Int, 1>{group})[0] : group;
    const Int line = cells_in_a_line.quotient(cell), position = cell - line * cells_in_a_line.value;
    const auto places = plan.template moved<0>({}, Batch<Int, 1>{line * columns.value + column});
    return {plan.addresses(places, {position}, {}), plan.ids[1].data + places[0][N + 1],
            line * Int(folding.folded)};
  }

  // The operands of the members at these places in the order.
  template <size_t U>
  DEVICE auto addresses(const Origin& origin, const std::array<Int, U>& at) const {
    std::array<Int, U> rows{}, others{};
    if (folding.others.data) others = read(folding.others, at);
    if (folding.needs_rows) {
      rows = read(folding.rows, at);
      UNROLLED for (Int& row : rows) row -= origin.first_row;
      DEVICE_ASSERT(are_below(rows, folding.folded) && "the plan is out of range");
    }
    const auto offset = [&](int k, int u) -> int64_t {
      if constexpr (sizeof(Int) == 8) return plan.template place<1>(rows[u])[k];
      return wide_product(rows[u], plan.outermost_stride(1, k));
    };
    const Ids& ids = plan.ids[1];
    if (folding.others.data) {
      DEVICE_ASSERT(are_below(others, ids.size) && "index out of range");
    } else if (ids.data) {
      auto found =
          read_integers<U>(ids.width, [&](int u) { return origin.other_ids + offset(N + 1, u); });
      ids.check(found);
      UNROLLED for (size_t u = 0; u < U; ++u) others[u] = found[u];
    }
    typename Plan<N, Int>::template Addresses<U> result;
    UNROLLED for (int k = 0; k < N; ++k) {
      UNROLLED for (size_t u = 0; u < U; ++u) {
        result[k][u] = origin.at[k][0] + offset(k, u) + wide_product(others[u], other_jump[k]);
      }
    }
    return result;
  }
};

// Where hubs' parts wait.
template <class Acc>
struct Parts {
  int64_t* hubs;  // the hub that each chunk is a part of, or -1
  Acc* values;    // [chunks, row]
};

template <class C, class F, int V, class Int>
struct FoldBlock {
  using Acc = Pack<typename C::Acc, V>;
  static constexpr int U = sizeof(Int) == 8 ? 1 : std::max(Packs<F>::batch_size(V), 2);
  F formula;
  Teams teams;
  bool overwrites;
  typename C::Acc if_empty;
  Parts<typename C::Acc> parts;
  GroupReader<Packs<F>::N, Int> reader;

  // Where a team writes its result, if anywhere.
  struct Task {
    Acc* target = nullptr;
    bool adds, is_empty;
  };

  DEVICE void operator()(const Block& block) const {
    Own<Acc> acc;
    Own<Task> task;
    block.each([&](int thread) {
      acc[thread] = pack_of<V>(C::identity());
      task[thread] = fold(acc[thread], teams.item(Int(block.number), thread), teams.seat(thread));
    });
    teams.join<Packed<C>, true>(block, acc);
    block.each([&](int thread) {
      const auto [target, adds, is_empty] = task[thread];
      if (!target || teams.seat(thread)) return;
      if (adds) acc[thread] = Packed<C>::combine(*target, acc[thread]);
      *target = is_empty ? pack_of<V>(if_empty) : acc[thread];
    });
  }

  // The chunks' teams come first, since they take longest.
  DEVICE Task fold(Acc& acc, Int item, int seat) const {
    const Int number = reader.columns.quotient(item), column = item - number * reader.columns.value;
    const Int chunks = reader.folding.chunks, chunk = Int(1) << reader.folding.chunk_bits;
    const bool is_chunk = number < chunks;
    const Int group = is_chunk ? reader.group_at(number * chunk) : number - chunks;
    const bool exists = group < Int(reader.folding.groups);
    auto [start, end] = exists ? reader.members_of(group) : decltype(reader.members_of(0)){};
    const bool is_hub = end - start > chunk, is_empty = start == end;
    if (is_chunk) {
      const bool is_part = is_hub && start < number * chunk;
      if (column == 0 && seat == 0) parts.hubs[number] = is_part ? group : -1;
      if (!is_part) return {};
      start = number * chunk;
    } else if (!exists || (is_empty && !overwrites)) {
      return {};
    }
    if (is_hub) end = std::min(end, (start & -chunk) + chunk);

    const auto origin = reader.origin_of(group, column);
    ROLLED for (Int first = start + seat; first < end; first += U * teams.seats) {
      const Run<Int, U> run(first, teams.seats, end);
      Packs<F>::template apply<V>(formula, reader.plan.slot, reader.addresses(origin, run.numbers),
                                  run.exists, acc);
    }
    if (is_chunk) return {reinterpret_cast<Acc*>(parts.values) + item, false, false};
    return {reinterpret_cast<Acc*>(origin.at[0][0]), !overwrites, is_empty};
  }
};

// One level of a tree that adds up each hub's parts in place: the first of every `fan_in` parts
// that are `spacing` apart takes in the others. The root goes to the cell.
template <class C>
struct JoinParts {
  using Acc = typename C::Acc;
  static constexpr int U = 8;
  Parts<Acc> parts;
  int64_t spacing, fan_in;
  GroupReader<1, int64_t> reader;

  DEVICE void operator()(int64_t item) const {
    const int64_t row = reader.folding.row, chunk = item / row, hub = parts.hubs[chunk];
    if (hub < 0) return;
    const auto [start, end] = reader.members_of(hub);
    const int bits = reader.folding.chunk_bits;
    const int64_t first = (start >> bits) + 1, count = ((end - 1) >> bits) + 1 - first;
    const int64_t rank = chunk - first, reach = spacing * fan_in;
    if (rank % reach || (spacing > 1 && count <= spacing)) return;
    const int64_t last = item + std::min(count - rank, reach) * row, step = spacing * row;
    Acc total = C::identity();
    ROLLED for (int64_t at = item; at < last; at += U * step) {
      const Run<int64_t, U> run(at, step, last);
      Batch<Acc, U> terms;
      UNROLLED for (int u = 0; u < U; ++u) terms[u] = parts.values[run.numbers[u]];
      UNROLLED for (int u = 0; u < U; ++u) {
        if (run.exists[u]) total = C::combine(total, terms[u]);
      }
    }
    if (count > reach) return void(parts.values[item] = total);
    Acc& cell = *reinterpret_cast<Acc*>(reader.origin_of(hub, item - chunk * row).at[0][0]);
    cell = C::combine(cell, total);
  }
};

// For as few levels as keep it, and with it the longest chain of additions, short.
int64_t fan_in_for(int64_t chunks);

// With `if_empty`, the cells' old values count for nothing, and one without members gets that.
template <class C, class F>
void fold_sorted(const F& formula, const Nest& nest, const Order& order,
                 const typename C::Acc* if_empty) {
  using Acc = typename C::Acc;
  const Folding folding(nest, order);
  const int64_t chunks = folding.chunks, words = ceil_div(chunks * folding.row * sizeof(Acc), 8);
  const Scratch memory = chunks ? Scratch((words + chunks) * 8) : Scratch();
  const Parts<Acc> parts{memory.as<int64_t>() + words, memory.as<Acc>()};
  const auto run = [&]<int V, class Int = int32_t>() {
    const int64_t columns = folding.row / V;
    const Teams teams(folding.seats, std::min<int64_t>(columns & -columns, kWarp / folding.seats));
    const Acc empty = if_empty ? *if_empty : Acc{};
    launch(
        FoldBlock<C, F, V, Int>{formula, teams, bool(if_empty), empty, parts, {nest, folding, V}},
        teams.blocks_for((chunks + order.groups) * columns));
  };
  if (folding.is_plain) {
    dispatch_pack<F>(can_pack(nest, 0, 1), run);
  } else {
    run.template operator()<1, int64_t>();
  }
  if (!chunks) return;
  JoinParts<C> join{parts, 1, fan_in_for(chunks), {first_operand(nest), folding, 1}};
  for (; join.spacing < chunks; join.spacing *= join.fan_in) for_each(chunks * folding.row, join);
}

}  // namespace paddle_ops::cuda
