// Members sorted by their cells. Each thread then takes a chunk of the sorted order, for one item
// of the columns, so the work is even however skewed the ids are, and its order is fixed.
#pragma once

#include "core/sorted.h"
#include "cuda/plan.h"

namespace paddle_ops::cuda {

// A plan whose first part is the columns, which share ids, and whose second is the rows: what
// folds into a cell, and then the lines that have ids of their own.
template <int N>
Plan<N> rows_and_columns(const Nest& nest) {
  const int ids = nest.slot[0].by;
  const auto rank_of = [&](const Nest::Dim& dim) {
    return dim.folded() ? 1 : dim.stride[ids] ? 2 : 0;
  };
  return Plan<N>(nest, !nest.dims.empty() && rank_of(nest.dims[0]) == 0, rank_of);
}

// The rows in order of their cells.
struct Order {
  const uint64_t* keys;  // one for each cell
  const int64_t* rows;
  int64_t count;
  uint64_t padding;  // the key of rows that are in no group, which come last

  // Whether the row at `at` is in the same group as the one `back` places before it.
  DEVICE bool continues(int64_t at, int64_t back = 1) const {
    return at >= back && at < count && keys[at] == keys[at - back];
  }
};

class SortedRows {
 public:
  explicit SortedRows(const Nest& nest);
  // From an order that is known, without a sort.
  explicit SortedRows(const GroupRange& range);
  Order order() const { return {keys_.as<uint64_t>(), rows_.as<int64_t>(), count_, padding_}; }

 private:
  int64_t count_;
  Scratch keys_, rows_;
  uint64_t padding_ = UINT64_MAX;
};

constexpr int64_t kFoldChunk = 32;

// One level of a fold by groups. The chunk in which a group starts adds its part to the cell. What
// a chunk has of an earlier group is its carry, and the next level folds the carries likewise.
template <class C, int N>
struct FoldLevel {
  using Acc = Pack<typename C::Acc>;
  Plan<N> plan;
  Order order;
  int64_t spacing;  // entry e of this level stands at sorted position e * spacing,
  int64_t back;     // and exists if that continues for so many places
  Acc* carries;     // [chunks, columns]

  // fold(acc, entry, column) adds one entry.
  template <class FoldEntry>
  DEVICE void run(int64_t item, const FoldEntry& fold) const {
    const int64_t chunk = item / plan.items[0];
    const Place<N> column = plan.moved({}, 0, item - chunk * plan.items[0]);
    const int64_t start = chunk * kFoldChunk;
    bool is_carry = order.continues(start * spacing, back + spacing);
    Acc acc = identities<C>();
#pragma unroll 1
    for (int64_t e = start; e < start + kFoldChunk && e * spacing < order.count; ++e) {
      if (order.keys[e * spacing] == order.padding) break;
      if (back && !order.continues(e * spacing, back)) continue;
      const Place<N> place = plan.resolved(plan.moved(column, 1, order.rows[e * spacing]));
      fold(acc, e, place);
      if (e + 1 < start + kFoldChunk && order.continues((e + 1) * spacing, spacing)) continue;
      if (is_carry) {
        carries[item] = acc;
      } else {
        const Acc cell = plan.template load<0, typename C::Acc>(place);
        plan.template store<0>(place, combined<C>(cell, acc));
      }
      is_carry = false;
      acc = identities<C>();
    }
  }
};

template <class C, class F>
struct FoldMembers : FoldLevel<C, Packs<F>::N> {
  F formula;
  DEVICE void operator()(int64_t item) const {
    this->run(item, [&](auto& acc, int64_t, const auto& place) {
      Packs<F>::apply(formula, this->plan, place, acc);
    });
  }
};

template <class C, int N>
struct FoldCarries : FoldLevel<C, N> {
  const Pack<typename C::Acc>* entries;
  DEVICE void operator()(int64_t item) const {
    const int64_t columns = this->plan.items[0], column = item % columns;
    this->run(item, [&](auto& acc, int64_t entry, const auto&) {
      acc = combined<C>(acc, entries[entry * columns + column]);
    });
  }
};

template <class C, class F>
void fold_sorted(const F& formula, const Nest& nest, const SortedRows& sorted) {
  constexpr int N = Packs<F>::N;
  using Acc = Pack<typename C::Acc>;
  FoldLevel<C, N> level{rows_and_columns<N>(nest), sorted.order(), 1, 0, nullptr};
  const int64_t columns = level.plan.items[0];
  int64_t chunks = ceil_div(level.order.count, kFoldChunk);
  Scratch carries(chunks * columns * sizeof(Acc));
  level.carries = carries.as<Acc>();
  for_each(chunks * columns, FoldMembers<C, F>{level, formula});
  while (chunks > 1) {
    const Scratch entries = carries;
    chunks = ceil_div(chunks, kFoldChunk);
    carries = Scratch(chunks * columns * sizeof(Acc));
    level.carries = carries.as<Acc>();
    level.back += level.spacing;
    level.spacing *= kFoldChunk;
    for_each(chunks * columns, FoldCarries<C, N>{level, entries.as<Acc>()});
  }
}

constexpr int64_t kScanChunk = 64;

template <class F>
constexpr bool can_split = requires { typename F::Joins; };

// What a scan knows of a chunk whose groups cross its ends.
template <class State>
struct Border {
  Pack<State> entering;  // the state at its start, if a group comes in
  Pack<State> opening;   // the cell of the group that starts in it and goes on
  Pack<State> leaving;   // the state at its end; from the identity if no group starts in it
};

// Scans one chunk. A rehearsal writes nothing but the borders.
template <class F>
struct ScanChunk {
  using State = typename Packs<F>::State;
  static constexpr int N = Packs<F>::N;
  F formula;
  Plan<N> plan;
  Order order;
  Border<State>* borders;
  bool rehearsal;

  DEVICE void operator()(int64_t item) const {
    const int64_t chunk = item / plan.items[0];
    const Place<N> column = plan.moved({}, 0, item - chunk * plan.items[0]);
    int64_t start = chunk * kScanChunk;
    int64_t end = start + kScanChunk < order.count ? start + kScanChunk : order.count;
    Pack<State> state{};
    int64_t last_group = end;  // where the group that goes on past the end starts
    if constexpr (can_split<F>) {
      if (order.continues(end)) {
        for (--last_group; last_group > start && order.continues(last_group);) --last_group;
      }
      if (rehearsal) start = last_group;
      if (order.continues(start)) {
        state = rehearsal ? identities<typename F::Joins>() : borders[item].entering;
      }
    } else {
      // Each group is left whole to the chunk in which it starts.
      while (start < end && order.continues(start)) ++start;
      while (start < end && order.continues(end)) ++end;
      last_group = end;
    }
#pragma unroll 1
    for (int64_t at = start; at < end; ++at) {
      const Place<N> place = plan.resolved(plan.moved(column, 1, order.rows[at]));
      if (!order.continues(at)) {
        // Another chunk ends that last group, and may already have written its cell.
        const bool saved = at == last_group && !rehearsal;
        state = saved ? borders[item].opening : plan.template load<0, State>(place);
        if (rehearsal) borders[item].opening = state;
      }
      Packs<F>::apply(formula, plan, place, state, !rehearsal);
      if (!order.continues(at + 1)) plan.template store<0>(place, state);
    }
    if (rehearsal) borders[item].leaving = state;
  }
};

// Passes the state of each group that crosses borders from its first chunk to the others.
template <class Joins, class State>
struct PassStates {
  Order order;
  Border<State>* borders;
  int64_t columns;

  DEVICE void operator()(int64_t item) const {
    int64_t end = (item / columns + 1) * kScanChunk;
    if (order.continues(end, kScanChunk + 1)) return;  // the group started earlier
    const uint64_t key = order.keys[end < order.count ? end - 1 : 0];
    Pack<State> state = borders[item].leaving;
    for (; end < order.count && order.keys[end] == key; end += kScanChunk) {
      item += columns;
      borders[item].entering = state;
      state = combined<Joins>(state, borders[item].leaving);
    }
  }
};

template <class F>
void scan_sorted(const F& formula, const Nest& nest) {
  using State = typename Packs<F>::State;
  const SortedRows sorted(nest);
  ScanChunk<F> chunk{formula, rows_and_columns<Packs<F>::N>(nest), sorted.order(), nullptr, false};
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
