// Walks sorted groups a block of members at a time. A block's positions are read and checked first,
// so no loop trusts what a caller has sorted.
#include <memory>
#include <numeric>
#include <ranges>

#include "cpu/backend.h"
#include "cpu/block.h"
#include "cpu/parallel.h"

namespace paddle_ops {
namespace cpu {
namespace {

constexpr int64_t kMostMembers = 1024;     // in a block, and as many groups
constexpr int64_t kStagedBytes = 1 << 15;  // for each operand
constexpr int64_t kStagedCols = 256;
constexpr int64_t kCachedElements = 1 << 15;  // of a block's rows, for columns that come later

int64_t offset_of(const Sorted& sorted, int64_t group) { return integer_at(sorted.offsets, group); }

// What picks an operand's row for a member.
enum Source { kPosition, kOther, kGroup, kSources };

// The operands of a call: off the axis as a nest, and along it by their sources.
struct Layout {
  Layout(const GroupRange& range, Operands operands, bool has_cells)
      : range(range), nest(off_axis(operands, has_cells)) {
    const auto is_row = [&](const Nest::Dim& d) { return d.stride[0] == nest.slot[0].width; };
    const auto found = std::ranges::find_if(nest.dims, is_row);
    cols = found == nest.dims.end() ? Nest::Dim{1, {}} : *found;
    if (found != nest.dims.end()) nest.dims.erase(found);
  }

  // Calls f(number, where each operand starts) for each position in the dimensions beside `cols`.
  template <class F>
  void for_each_outer(const F& f) const {
    for (int64_t number = 0; number < nest.numel / cols.size; ++number) {
      char* starts[Nest::kMaxSlots];
      for (int k = 0; k < nest.operands; ++k) starts[k] = nest.slot[k].data;
      int64_t rest = number;
      for (const Nest::Dim& dim : nest.dims) {
        for (int k = 0; k < nest.operands; ++k) starts[k] += rest % dim.size * dim.stride[k];
        rest /= dim.size;
      }
      f(number, starts);
    }
  }

  // Whether operand `k` has contiguous rows of what a formula takes.
  bool has_rows(int k) const {
    return nest.slot[k].stored == Stored::kAsIs &&
           (cols.size == 1 || cols.stride[k] == nest.slot[k].width);
  }

  // Makes one row of several, if they lie end to end and the last operand has a weight for each.
  bool join_heads() {
    const int last = nest.operands - 1;
    const auto heads = std::ranges::find_if(nest.dims, [&](const Nest::Dim& dim) {
      bool joins = dim.stride[last] == nest.slot[last].width;
      for (int k = 0; k < last; ++k) joins &= dim.stride[k] == cols.size * cols.stride[k];
      return joins;
    });
    if (heads == nest.dims.end()) return false;
    cols.size *= heads->size;
    nest.dims.erase(heads);
    return true;
  }

  const GroupRange& range;
  Source source[Nest::kMaxSlots];
  int64_t jump[Nest::kMaxSlots];
  bool uses[kSources] = {};
  const Index* other = nullptr;
  Nest nest;
  Nest::Dim cols;

 private:
  Nest off_axis(Operands operands, bool has_cells) {
    const Index& own = range.index;
    Array arrays[Nest::kMaxSlots];
    std::vector<Operand> list;
    for (const auto& [array, index] : operands) {
      const int k = list.size();
      const bool is_cells = has_cells && k == 0, is_own = index && index->names_the_same(own);
      source[k] = is_own ? kGroup : index ? kOther : kPosition;
      const int64_t rows = is_cells ? range.count
                           : is_own ? own.size
                           : index  ? index->size
                                    : own.length();
      require(array->size(own.dim) == rows || (array->size(own.dim) == 1 && !is_cells),
              "an operand's size along the axis is wrong");
      if (source[k] == kOther) {
        require(index->is_line() && index->length() == own.length(),
                "sorted ids go with lines of ids");
        other = index;
      }
      jump[k] = array->stride(own.dim);
      uses[source[k]] |= !is_cells;
      list.emplace_back(arrays[k] = array->narrowed(own.dim, 0, 1));
    }
    return Nest(list, 0);
  }
};

// One thread's block.
class Members {
 public:
  int64_t count = 0;   // of members
  int64_t groups = 0;  // that they are in

  explicit Members(const Layout& layout) : layout_(layout), memory_(Memory::of_this_thread()) {}

  // Takes up to `most` members from `start` on, in groups from `group` on, short of the two ends.
  void read(int64_t start, int64_t most, int64_t end, int64_t group, int64_t end_group) {
    const Sorted& sorted = layout_.range.sorted;
    count = std::min(most, end - start);
    int64_t last = 0;
    for (groups = 0; group + groups < end_group && groups < kMostMembers && last <= count;
         ++groups) {
      last = offset_of(sorted, group + groups + 1) - start;
      memory_.ends[groups] = std::min(last, count);
    }
    is_cut_ = last > count;
    count = memory_.ends[groups - 1];
    // A group of which nothing fits is left to the next block.
    if (is_cut_ && groups > 1 && memory_.ends[groups - 2] == count) --groups, is_cut_ = false;

    const Index& own = layout_.range.index;
    const int64_t ahead = std::min(count + kAhead, own.length() - start);
    int64_t *positions = memory_.rows[kPosition], *others = memory_.rows[kOther];
    if (layout_.uses[kPosition] || (layout_.other && !sorted.others.data)) {
      sorted.order.data ? decode(positions, sorted.order, start, ahead,
                                 Index{sorted.order, -1, own.length(), 0, "plan"})
                        : std::iota(positions, positions + ahead, start);
    }
    is_stretch_ =
        layout_.uses[kPosition] && count && positions[count - 1] - positions[0] == count - 1;
    if (is_stretch_ && sorted.order.data) {
      int64_t gaps = 0;
      for (int64_t m = 1; m < count; ++m) gaps |= positions[m] - positions[m - 1] - 1;
      is_stretch_ = !gaps;
    }
    if (const Index* other = layout_.other) {
      const Array ids = sorted.others.data ? sorted.others : other->line();
      if (sorted.others.data || !sorted.order.data) {
        decode(others, ids, start, ahead, *other);
      } else {
        for (int64_t m = 0; m < ahead; ++m) memory_.ids[m] = integer_at(ids, positions[m]);
        decode(others, contiguous_array(memory_.ids, 8, Shape(1, ahead)), 0, ahead, *other);
      }
    }
    for (int64_t g = 0, m = 0; g < groups && layout_.uses[kGroup]; m = memory_.ends[g++]) {
      // Most groups end within one step of fixed length, whose excess the next ones overwrite.
      do {
        std::fill_n(memory_.rows[kGroup] + m, kAhead, group + g);
      } while ((m += kAhead) < memory_.ends[g]);
    }
  }

  const int64_t* ends() const { return memory_.ends; }
  // Whether the last group goes on in the next block.
  bool is_cut() const { return is_cut_; }

  // Columns from `c` on of operand `k`, where they lie.
  Patch patch(int k, char* start, int64_t c) const {
    const int64_t step = layout_.cols.stride[k];
    return {start + c * step, 0, step, layout_.jump[k], memory_.rows[layout_.source[k]]};
  }

  Patch buffer(int k, int64_t cols, int64_t width) const {
    return {memory_.slot[k], cols * width, width};
  }

  // A dense patch as `GroupBlock` wants it.
  Patch with_ids(Patch dense) const {
    return {dense.data, 0, dense.col_stride, dense.row_stride, memory_.counting};
  }

  // Columns [c, c + cols) of operand `k`, or its one weight, staged if it is in half precision.
  Patch widened(int k, char* start, int64_t c, int64_t cols) const {
    const Nest::Slot& slot = layout_.nest.slot[k];
    const Patch own = patch(k, start, c);
    if (slot.stored == Stored::kAsIs) return own;
    const Patch dense = buffer(k, own.col_stride ? cols : 1, sizeof(float));
    load_patch(dense, own, count, own.col_stride ? cols : 1, slot);
    return with_ids(dense);
  }

  // Applies a formula to columns [c, c + cols). With `result`, that stands in for operand 0.
  void apply(const Loop& loop, char* const* starts, int64_t c, int64_t cols,
             const Patch* result) const {
    const Nest& nest = layout_.nest;
    const bool flat = cols < kShortRow;
    Patch operands[Nest::kMaxSlots], patches[Nest::kMaxSlots] = {result ? *result : Patch{}};
    for (int k = result != nullptr; k < nest.operands; ++k) {
      Patch& own = operands[k] = patch(k, starts[k], c);
      if (is_stretch_ && layout_.source[k] == kPosition)
        own = {own.row(0), own.jump, own.col_stride};
      const int64_t width = nest.slot[k].formula_width();
      if (loop.takes_weights && !flat && k == 2 && !own.col_stride) {
        patches[k] = widened(k, starts[k], c, cols);
        patches[k].col_stride = 0;
        continue;
      }
      const bool suits = layout_.has_rows(k) && (!flat || own.is_dense(count, cols, width));
      patches[k] = suits ? Patch{own.data, own.row_stride, width, own.jump, own.ids}
                         : buffer(k, cols, width);
      if (!suits && k >= loop.written) load_patch(patches[k], own, count, cols, nest.slot[k]);
    }
    loop(patches, flat ? 1 : count, flat ? count * cols : cols);
    for (int k = result != nullptr; k < loop.written; ++k) {
      if (patches[k].data == memory_.slot[k])
        store_patch(operands[k], patches[k], count, cols, nest.slot[k]);
    }
  }

 private:
  struct Memory {
    alignas(64) char slot[Nest::kMaxSlots][kStagedBytes + 320];  // padded against aliasing
    int64_t rows[kSources][kMostMembers + kAhead] = {}, ids[kMostMembers + kAhead];
    int64_t counting[kMostMembers + kAhead], ends[kMostMembers];

    Memory() { std::iota(std::begin(counting), std::end(counting), 0); }
    static Memory& of_this_thread() {
      thread_local const std::unique_ptr<Memory> memory(new Memory);
      return *memory;
    }
  };

  static void decode(int64_t* out, const Array& line, int64_t start, int64_t count,
                     const Index& index) {
    decode_ids(out, line.data + start * line.strides[0], line.strides[0], line.width, count, index);
  }

  const Layout& layout_;
  Memory& memory_;
  bool is_cut_ = false;
  bool is_stretch_ = false;  // whether the members lie one after the other
};

// The members of a block whose operands are staged, if the widest of them has this width.
int64_t staged_members(const Layout& layout, int64_t width) {
  for (int k = 0; k < layout.nest.operands; ++k)
    width = std::max(width, layout.nest.slot[k].formula_width());
  return std::min(kStagedBytes / width / std::min(layout.cols.size, kStagedCols), kMostMembers);
}

class GroupFold {
 public:
  GroupFold(const GroupLoops& loops, Layout& layout, const void* if_empty)
      : loops_(loops), layout_(layout), if_empty_(if_empty) {
    const Nest& nest = layout.nest;
    const int last = nest.operands - 1;
    const auto is_row = [&](int k) {
      return layout.cols.size == 1 || layout.cols.stride[k] == nest.slot[k].width;
    };
    bool has_rows = true;
    for (int k = 1; k <= last; ++k) {
      has_rows &= k == last || is_row(k);
      widens_ |= nest.slot[k].stored != Stored::kAsIs;
    }
    if (has_rows && is_row(last)) {
      direct_ = loops.fused;
    } else if (has_rows && layout.cols.stride[last] == 0) {
      const int64_t width = std::ranges::find(kHeadWidths, layout.cols.size) - kHeadWidths;
      const bool has_loop = width < std::ssize(kHeadWidths) && loops.by_heads[width] && !widens_;
      direct_ = has_loop && layout.join_heads() ? loops.by_heads[width] : loops.weighted;
    }
    most_ = direct_ && !widens_
                ? std::clamp<int64_t>(kCachedElements / nest.numel, 64, kMostMembers)
                : staged_members(layout, loops.term_width);
  }

  void run() const {
    const GroupRange& range = layout_.range;
    const int64_t end = range.first + range.count;
    for (int64_t group = range.first; group < end; ++group) {
      const int64_t first = group, start = offset_of(range.sorted, first);
      int64_t stop = start, next = start;
      while (group < end && (next = offset_of(range.sorted, group + 1)) - stop <= kShortSum)
        stop = next, ++group;
      if (group > first) fold(first, group, start, stop, nullptr);
      if (group < end) fold_hub(group, stop, next);
    }
  }

 private:
  // Folds members [start, end) into the cells of their groups, or else into `chunk`.
  void fold(int64_t group, int64_t end_group, int64_t start, int64_t end, char* chunk) const {
    const int64_t cols = layout_.cols.size, width = loops_.combiner.width;
    Members members(layout_);
    for (bool resumes = false; group < end_group && (start < end || !resumes);) {
      members.read(start, most_, end, group, end_group);
      layout_.for_each_outer([&](int64_t number, char* const* starts) {
        char* const cells = chunk ? chunk + number * cols * width : cell_of(group, starts);
        Patch operands[Nest::kMaxSlots];
        GroupBlock block{{cells, layout_.jump[0], width},
                         members.ends(),
                         members.groups,
                         cols,
                         operands,
                         chunk ? loops_.combiner.identity : if_empty_,
                         resumes};
        if (direct_ && !widens_) {
          for (int k = 1; k < layout_.nest.operands; ++k)
            operands[k - 1] = members.patch(k, starts[k], 0);
          return direct_(loops_.formula, block);
        }
        for (int64_t c = 0; c < cols; c += kStagedCols) {
          block.cols = std::min(kStagedCols, cols - c);
          block.cells.data = cells + c * width;
          if (direct_) {
            for (int k = 1; k < layout_.nest.operands; ++k)
              operands[k - 1] = members.widened(k, starts[k], c, block.cols);
            direct_(loops_.formula, block);
            continue;
          }
          const Patch terms = members.buffer(0, block.cols, loops_.term_width);
          if (members.count) members.apply(loops_.terms, starts, c, block.cols, &terms);
          operands[0] = members.with_ids(terms);
          loops_.plain(loops_.formula, block);
        }
      });
      resumes = members.is_cut();
      start += members.count;
      group += members.groups - resumes;
    }
  }

  // A long group is cut into chunks, which are accurate in a narrow type and which threads can
  // share.
  void fold_hub(int64_t group, int64_t start, int64_t end) const {
    const int64_t chunks = ceil_div(end - start, kShortSum), width = loops_.combiner.width;
    const int64_t bytes = layout_.nest.numel * width, cols = layout_.cols.size;
    const auto parts = std::make_unique_for_overwrite<char[]>(chunks * bytes);
    parallel(chunks, (end - start) * layout_.nest.numel, [&](int64_t first, int64_t last) {
      for (int64_t c = first; c < last; ++c) {
        const int64_t from = start + c * kShortSum;
        fold(group, group + 1, from, std::min(from + kShortSum, end), parts.get() + c * bytes);
      }
    });
    layout_.for_each_outer([&](int64_t number, char* const* starts) {
      loops_.join(cell_of(group, starts), parts.get() + number * cols * width, bytes, chunks, cols,
                  if_empty_);
    });
  }

  char* cell_of(int64_t group, char* const* starts) const {
    return starts[0] + (group - layout_.range.first) * layout_.jump[0];
  }

  const GroupLoops& loops_;
  const Layout& layout_;
  const void* if_empty_;
  GroupLoops::Run direct_ = nullptr;  // a loop that takes all the operands
  bool widens_ = false;               // whether some are in half precision
  int64_t most_;
};

// The first group that starts at `weight` or later, where each member and each group weighs 1.
int64_t group_at(const Sorted& sorted, int64_t weight) {
  const auto groups = std::views::iota(int64_t(0), sorted.groups());
  const auto is_before = [&](int64_t g) { return offset_of(sorted, g) + g < weight; };
  return std::ranges::partition_point(groups, is_before) - groups.begin();
}

}  // namespace

void run_accumulate_groups(const GroupLoops& loops, const GroupRange& range, Operands operands,
                           const void* if_empty) {
  Layout layout(range, operands, true);
  if (layout.nest.numel) GroupFold(loops, layout, if_empty).run();
}

void run_map_groups(const Loop& loop, const GroupRange& range, Operands operands) {
  const Layout layout(range, operands, false);
  if (layout.nest.numel == 0) return;
  const int64_t end_group = range.first + range.count, cols = layout.cols.size;
  const int64_t first = offset_of(range.sorted, range.first);
  const int64_t count = offset_of(range.sorted, end_group) - first,
                most = staged_members(layout, 1);
  parallel(count, count * layout.nest.numel, [&](int64_t begin, int64_t end) {
    Members members(layout);
    int64_t group = range.first;
    while (begin < end && offset_of(range.sorted, group + 1) <= first + begin) ++group;
    for (; begin < end; begin += members.count, group += members.groups - members.is_cut()) {
      members.read(first + begin, most, first + end, group, end_group);
      layout.for_each_outer([&](int64_t, char* const* starts) {
        for (int64_t c = 0; c < cols && members.count; c += kStagedCols) {
          members.apply(loop, starts, c, std::min(kStagedCols, cols - c), nullptr);
        }
      });
    }
  });
}

}  // namespace cpu

void for_each_slab(const Index& index, const Sorted& sorted, int64_t row, const SlabWork& f) {
  const auto weight_of = [&](int64_t group) { return cpu::offset_of(sorted, group) + group; };
  const int64_t total = weight_of(sorted.groups());
  // Enough slabs to share out evenly, each long beside its set-up, yet in cache from pass to pass.
  const int64_t elements = std::clamp<int64_t>(total * row / 8, 1 << 15, 1 << 19);
  const int64_t step = std::max<int64_t>(elements / row, 1);
  std::vector<Slab> slabs, hubs;
  for (int64_t first = 0, end; first < sorted.groups(); first = end) {
    end = cpu::group_at(sorted, weight_of(first) + step);
    const int64_t weight = weight_of(end) - weight_of(first);
    // A group with much of the work gets all the threads.
    const bool is_hub = weight > std::max({2 * step, total / 32, 8 * kShortSum});
    (is_hub ? hubs : slabs).push_back({index.dim, first, end - first});
  }
  std::atomic<size_t> next = 0;
  cpu::parallel(slabs.size(), total * row, [&](int64_t, int64_t) {
    for (size_t s; (s = next++) < slabs.size();) f(slabs[s]);
  });
  for (const Slab& hub : hubs) f(hub);
}

}  // namespace paddle_ops
