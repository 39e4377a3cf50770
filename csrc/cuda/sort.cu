// Making a `Sorted`.
#include "core/engine.h"
#include "cuda/sort.h"

namespace paddle_ops {
namespace cuda {
namespace {

// Keys are checked ids, with padding last.
struct LineKeys {
  Line line;
  Ids ids;
  const char* padding;
  int64_t padding_stride;

  DEVICE int64_t operator()(int64_t i) const {
    if (padding && padding[i * padding_stride]) return ids.size;
    Batch<int64_t, 1> id{line[i]};
    ids.check(id);
    return id[0];
  }
};

// Keys number the cells, line by line.
struct NestKeys {
  Plan<1, int64_t> plan;
  int64_t folded;  // rows in a line

  DEVICE int64_t operator()(int64_t row) const {
    const auto places = plan.moved<1>({}, Batch<int64_t, 1>{row});
    return row / folded * plan.ids[0].size + plan.positions<0>(places)[0];
  }
};

// Where a sort leaves its result.
struct Target : Order {
  Line other_ids;
  bool by_member;  // see SortedRows

  // An id that the plan cannot hold is out of any range, and has to stay so.
  DEVICE int64_t other_id(int64_t row) const {
    const int64_t id = other_ids[row];
    return others.width == 4 && id != int32_t(id) ? -1 : id;
  }

  DEVICE void place(int64_t at, int64_t row, int64_t key) const {
    if (cells.data) cells.set(at, key);
    if (rows.data) rows.set(at, row);
    if (others.data) others.set(at, other_id(row));
  }
};

// For few members, in one launch: a warp counts those that come before one member or group.
template <class Keys>
struct RankBlock {
  static constexpr int32_t kEqual = 1 << 16;  // counts members with the same key, above the rest
  Keys keys;
  Target to;
  Teams warps;
  int64_t items;

  DEVICE void operator()(const Block& block) const {
    Own<int32_t> before;
    block.each([&](int thread) {
      const int64_t item = warps.item(block.number, thread);
      before[thread] = 0;
      if (item >= items) return;
      const int64_t key = item < to.count ? keys(item) : to.by_member ? INT64_MAX : item - to.count;
      for (int64_t i = warps.seat(thread); i < to.count; i += kWarp) {
        const int64_t other = keys(i);
        before[thread] += other < key                                   ? 1
                          : other == key && i < item && item < to.count ? kEqual
                                                                        : 0;
      }
    });
    warps.join<Add<int32_t>, true>(block, before);
    block.each([&](int thread) {
      const int64_t item = warps.item(block.number, thread);
      if (item >= items || warps.seat(thread)) return;
      const int32_t start = before[thread] % kEqual, at = start + before[thread] / kEqual;
      if (item >= to.count) return to.offsets.set(to.by_member ? item : item - to.count, start);
      to.place(at, item, keys(item));
      if (to.by_member) to.offsets.set(at, start);
    });
  }
};

// Without an order to fill, the other ids travel through the sort themselves.
template <class Word, class Keys>
struct MakePairs {
  Keys keys;
  Target to;
  Word *key, *value;

  DEVICE void operator()(int64_t i) const {
    key[i] = keys(i);
    value[i] = to.rows.data || !to.others.data ? i : to.other_id(i);
  }
};

template <class Word>
struct ReadPairs {
  Target to;
  const Word *key, *value;

  DEVICE void operator()(int64_t i) const {
    if (i < to.groups + 2)
      to.offsets.set(i, to.by_member ? start_of_run(i) : first_key_from(0, to.count, i));
    if (i >= to.count) return;
    if (to.rows.data) return to.place(i, value[i], key[i]);
    if (to.others.data) to.others.set(i, value[i]);
  }

  DEVICE int64_t first_key_from(int64_t low, int64_t high, int64_t bound) const {
    return first_from<Word>([&](Word i) { return key[i]; }, low, high, bound);
  }

  // In growing steps, since most runs are short.
  DEVICE int64_t start_of_run(int64_t i) const {
    if (i >= to.count) return to.count;
    int64_t back = 1;
    while (back <= i && key[i - back] == key[i]) back *= 2;
    return first_key_from(back <= i ? i - back + 1 : 0, i, key[i]);
  }
};

// No key is above `highest`. With 0, they ascend already.
template <class Keys>
void sort_by(const Keys& keys, int64_t highest, const Target& to) {
  constexpr int64_t kFewComparisons = 1 << 18;
  const int64_t count = to.count, items = count + (to.by_member ? 0 : to.groups) + 2;
  if (items <= kFewComparisons / std::max<int64_t>(count, kWarp)) {
    const Teams warps(kWarp, 1);
    return launch(RankBlock<Keys>{keys, to, warps, items}, warps.blocks_for(items));
  }
  const auto run = [&]<class Word>() {
    const bool moves = highest && count;
    const Scratch memory((2 + 2 * moves) * count * sizeof(Word));
    const auto part = [&](int k) { return memory.as<Word>() + k * count; };
    for_each(count, MakePairs<Word, Keys>{keys, to, part(0), part(1)});
    const int last = moves ? 2 * sort_pairs<Word>({part(0), part(2)}, {part(1), part(3)}, count,
                                                  std::bit_width(uint64_t(highest)))
                           : 0;
    for_each(std::max(count, to.groups + 2), ReadPairs<Word>{to, part(last), part(last + 1)});
  };
  to.offsets.width == 4 ? run.template operator()<uint32_t>() : run.template operator()<uint64_t>();
}

}  // namespace

Nest first_operand(Nest nest) {
  const int by = nest.slot[0].by;
  nest.operands = 1;
  nest.slots = 2;
  nest.slot[0].by = 1;
  nest.slot[1] = nest.slot[by];
  for (Nest::Dim& dim : nest.dims) dim.stride[1] = dim.stride[by];
  return nest;
}

SortedRows::SortedRows(const Nest& nest, bool by_member) {
  NestKeys keys{columns_and_rows<1>(first_operand(nest)), 1};
  for (const Nest::Dim& dim : nest.dims) keys.folded *= dim.folded() ? dim.size : 1;
  const int64_t count = keys.plan.items[1], size = keys.plan.ids[0].size;
  const int64_t cells = count / keys.folded * size;
  const bool names_cells = !by_member && cells > count;
  by_member |= names_cells;
  const int64_t groups = by_member ? count : cells;
  const int64_t width = std::max(count, cells) < INT32_MAX ? 4 : 8;
  memory_ = Scratch((groups + 2 + count + names_cells * count) * width);
  const auto line = [&](int64_t start, int64_t length) {
    return contiguous_array(memory_.as<char>() + start * width, width, Shape(1, length));
  };
  order_ = Order({line(0, groups + 2), line(groups + 2, count)}, count);
  if (names_cells) order_.cells = Line(line(groups + 2 + count, count));
  sort_by(keys, size <= 1 || keys.folded == 1 ? 0 : cells - 1, {order_, {}, by_member});
}

}  // namespace cuda

void sort(const Sorted& out, const Index& index, const Array* others, const Array* padding) {
  using namespace cuda;
  const LineKeys keys{Line(index.line()),
                      {nullptr, index.size, index.wrap, 0},
                      padding ? padding->data : nullptr,
                      padding ? padding->strides[0] : 0};
  sort_by(keys, std::max<int64_t>(index.size - !padding, 0),
          {Order(out, index.length()), others ? Line(*others) : Line(), false});
}

}  // namespace paddle_ops
