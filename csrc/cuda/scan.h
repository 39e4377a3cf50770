// A scan over sorted groups. Each thread takes a chunk of the sorted order, for one column.
#pragma once

#include "cuda/packs.h"
#include "cuda/sort.h"

namespace paddle_ops::cuda {

// An order with a group for each member, whose offset therefore tells its cell from all others.
struct Runs : Order {
  // Whether the member at `at` has the same cell as the one `back` places before it.
  DEVICE bool continues(int64_t at, int64_t back = 1) const {
    return at < count && offsets[at] <= at - back;
  }
};

constexpr int64_t kScanChunk = 64;

template <class F>
constexpr bool can_split = requires { typename F::Joins; };

// What a scan knows of a chunk whose groups cross its ends.
template <class State>
struct Border {
  Pack<State, 1> entering;  // the state at its start, if a group comes in
  Pack<State, 1> opening;   // the cell of the group that starts in it and goes on
  Pack<State, 1> leaving;   // the state at its end; from the identity if no group starts in it
};

// Scans one chunk. A rehearsal writes nothing but the borders.
template <class F>
struct ScanChunk {
  using State = typename Packs<F>::State;
  static constexpr int N = Packs<F>::N;
  F formula;
  Plan<N, int64_t> plan;
  Runs order;
  Border<State>* borders;
  bool rehearsal;

  DEVICE void operator()(int64_t item) const {
    const int64_t chunk = item / plan.items[0];
    const auto column = plan.template place<0>(item - chunk * plan.items[0]);
    int64_t start = chunk * kScanChunk;
    int64_t end = start + kScanChunk < order.count ? start + kScanChunk : order.count;
    Pack<State, 1> state{};
    int64_t last_group = end;  // where the group that goes on past the end starts
    if constexpr (can_split<F>) {
      if (order.continues(end)) last_group = std::max(order.offsets[end], start);
      if (rehearsal) start = last_group;
      if (order.continues(start)) {
        state = rehearsal ? pack_of<1>(F::Joins::identity()) : borders[item].entering;
      }
    } else {
      // Each group is left whole to the chunk in which it starts.
      while (start < end && order.continues(start)) ++start;
      while (start < end && order.continues(end)) ++end;
      last_group = end;
    }
    ROLLED for (int64_t at = start; at < end; ++at) {
      const auto operands =
          plan.addresses(plan.template moved<1>(column, Batch<int64_t, 1>{order.rows[at]}));
      auto& cell = element_at<Pack<State, 1>>(operands[0][0]);
      if (!order.continues(at)) {
        // Another chunk ends that last group, and may already have written its cell.
        const bool saved = at == last_group && !rehearsal;
        state = saved ? borders[item].opening : cell;
        if (rehearsal) borders[item].opening = state;
      }
      Packs<F>::template apply<1>(formula, plan.slot, operands, {true}, state, !rehearsal);
      if (!order.continues(at + 1)) cell = state;
    }
    if (rehearsal) borders[item].leaving = state;
  }
};

// Passes the state of each group that crosses borders from its first chunk to the others.
template <class Joins, class State>
struct PassStates {
  Runs order;
  Border<State>* borders;
  int64_t columns;

  DEVICE void operator()(int64_t item) const {
    int64_t end = (item / columns + 1) * kScanChunk;
    if (order.continues(end, kScanChunk + 1)) return;  // the group started earlier
    Pack<State, 1> state = borders[item].leaving;
    for (int64_t back = 1; order.continues(end, back); end += kScanChunk, back += kScanChunk) {
      item += columns;
      borders[item].entering = state;
      state = Packed<Joins>::combine(state, borders[item].leaving);
    }
  }
};

template <class F>
void scan_sorted(const F& formula, const Nest& nest) {
  using State = typename Packs<F>::State;
  const SortedRows sorted(nest, /*by_member=*/true);
  ScanChunk<F> chunk{
      formula, columns_and_rows<Packs<F>::N>(nest), {sorted.order()}, nullptr, false};
  const int64_t columns = chunk.plan.items[0];
  const int64_t items = ceil_div(chunk.order.count, kScanChunk) * columns;
  const Scratch borders(items * sizeof(Border<State>));
  chunk.borders = borders.as<Border<State>>();
  if constexpr (can_split<F>) {
    if (items > columns) {
      chunk.rehearsal = true;
      for_each(items, chunk);
      for_each(items, PassStates<typename F::Joins, State>{chunk.order, chunk.borders, columns});
      chunk.rehearsal = false;
    }
  }
  for_each(items, chunk);
}

}  // namespace paddle_ops::cuda
