// Loops that write through an index that is not sorted. See `Sharing` for how threads share them.
#include <bit>
#include <cmath>
#include <memory>

#include "cpu/backend.h"
#include "cpu/block.h"
#include "cpu/device.h"
#include "cpu/parallel.h"

namespace paddle_ops {
namespace cpu {
namespace {

// These leave the order within a group as it is. A fold may first be cut into chunks, which does
// not: parts of the axis go into accumulators of their own, whose number follows from the shapes
// alone.
enum class Sharing {
  kSlabs,   // positions off the axis never meet, so each thread takes some
  kOwners,  // each thread takes the members whose ids lie in its range
};

// Between slabs and owners, for `slabs` that are each a part of a row of `row_bytes`.
Sharing choose_sharing(int64_t threads, int64_t slabs, int64_t slab_bytes, int64_t row_bytes,
                       int64_t rows, bool ids_pick_rows) {
  constexpr int64_t kBytesApart = 1024;  // threads that write closer than this share cache lines
  const bool interleaved = slabs > 1 && row_bytes < kBytesApart * threads && row_bytes > slab_bytes;
  const bool uneven = slabs < 4 * threads && slabs % threads;
  const bool can_own = threads > 1 && ids_pick_rows && rows * row_bytes >= kBytesApart;
  return can_own && (uneven || interleaved) ? Sharing::kOwners : Sharing::kSlabs;
}

// The id at which each owner's range starts, and the end. Ranges hold about equally many of a
// sample of the ids, however skewed they are.
std::vector<int64_t> owner_bounds(const Index& index, int64_t owners) {
  const Array ids = index.line();
  std::vector<int64_t> sample(64 * owners), bounds{0};
  const int64_t count = std::ssize(sample), length = index.length();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t id = integer_at(ids, int128_t(length) * i / count);
    sample[i] = std::clamp<int64_t>(id < 0 ? id + index.size : id, 0, index.size);
  }
  std::ranges::sort(sample);
  for (int64_t owner = 1; owner < owners; ++owner) bounds.push_back(sample[64 * owner]);
  bounds.push_back(index.size);
  return bounds;
}

class IndexedLoop {
 public:
  IndexedLoop(const Scan& scan, std::span<const Operand> operands, int64_t threads)
      : scan_(scan), grid_(operands, 1) {
    if (grid_.numel == 0) return;
    const Index& index = *operands[0].index;
    arrange(index);
    choose_blocks(threads);
    run_ = grid_.group_folded();
    slabs_ = grid_.blocks() / run_;
    const Nest::Slot& cells = grid_.slot[0];
    const bool ids_pick_rows = axis_of_shared_ids(index) == 1 && !by_elements_;
    if (choose_sharing(threads, slabs_, grid_.dims[0].size * cells.width, std::abs(cells.jump),
                       index.size, ids_pick_rows) == Sharing::kOwners) {
      bounds_ = owner_bounds(index, threads);
    }
  }

  int64_t elements() const { return grid_.numel; }
  int64_t tasks() const { return slabs_ * std::max<int64_t>(std::ssize(bounds_) - 1, 1); }

  void run(int64_t begin, int64_t end) const {
    Block block(grid_);
    Patch patches[Nest::kMaxSlots];
    for (int64_t task = begin; task < end; ++task) {
      const int64_t slab = task % slabs_, owner = task / slabs_;
      for (int64_t b = slab * run_; b < (slab + 1) * run_; ++b) {
        block.seek(b);
        if (!bounds_.empty()) block.keep_rows(bounds_[owner], bounds_[owner + 1]);
        if (block.rows == 0) continue;
        patches[0] = by_elements_ ? block.scattered_patch(0) : block.patch(0);
        if (scan_.term_width) {
          patches[1] = block.terms(scan_.terms, scan_.term_width);
          scan_.loop(patches, block.rows, block.cols);
          continue;
        }
        block.stage(patches, 1, scan_.loop.written,
                    by_elements_ ? Block::Need::kStridedRows : Block::Need::kContiguousRows);
        scan_.loop(patches, block.rows, block.cols);
        block.unstage(patches, 1, scan_.loop.written);
      }
    }
  }

 private:
  // Picks the dimensions of a block's columns and rows.
  void arrange(const Index& index) {
    const auto& dims = grid_.dims;
    // Whole rows of cells go faster than single ones, even if the members must be transposed.
    for (int d = 1; d < std::ssize(dims); ++d) {
      const bool is_row =
          dims[d].stride[0] == grid_.slot[0].width && !dims[d].stride[grid_.slot[0].by];
      if (is_row && dims[d].size >= 3) grid_.move_to(0, d);
    }
    const int axis = axis_of_shared_ids(index);
    axis > 1 && index.length() > dims[1].size ? grid_.move_to(1, axis) : grid_.avoid_tiny_blocks();
    by_elements_ = !grid_.has_contiguous_rows(0);
  }

  // How far ids reach.
  int64_t cell_bytes() const {
    return grid_.slot[grid_.slot[0].by].index->size * std::abs(grid_.slot[0].jump);
  }

  // The dimension along which every index runs, if they run along no other; or -1.
  int axis_of_shared_ids(const Index& index) const {
    int axis = -1;
    for (int d = 0; d < std::ssize(grid_.dims); ++d) {
      for (int k = grid_.operands; k < grid_.slots; ++k) {
        if (grid_.dims[d].stride[k] == 0) continue;
        if (axis >= 0 && axis != d) return -1;
        axis = d;
      }
    }
    const bool is_axis = axis >= 0 && grid_.dims[axis].folded() && index.ids.stride(index.dim);
    return is_axis ? axis : -1;
  }

  void choose_blocks(int64_t threads) {
    const auto& dims = grid_.dims;
    bool staged = scan_.term_width;
    for (int k = 1; k < grid_.operands; ++k) {
      staged |=
          grid_.slot[k].by >= 0 || dims[0].stride[k] == 0 || grid_.slot[k].stored != Stored::kAsIs;
    }
    const int64_t elements = staged ? kStagedBlock : kDirectBlock;
    if (by_elements_ && dims[0].folded()) return grid_.cut(elements, elements);
    if (by_elements_) {
      // A few columns at a time keep their cells in cache, and are the threads' slabs.
      // Threads may share the cache lines of cells that are too many to stay in cache anyway.
      const int64_t least = cell_bytes() > (1 << 21) ? 1 : 16;
      const int64_t share = ceil_div(dims[0].size, least * threads) * least;
      const int64_t cached = std::max(grid_.cached_columns(0), elements / dims[1].size);
      grid_.cut(elements, cached);
      grid_.cols = std::min(grid_.cols, share);
      return;
    }
    if (scan_.term_width || grid_.needs_staging(1)) return grid_.cut(kBufferElements, kStagedBlock);
    grid_.cut(dims[0].size < kShortRow ? 2 * kBufferElements : 16 * kDirectBlock, kBufferElements);
  }

  Scan scan_;
  Grid grid_;
  bool by_elements_ = false;
  int64_t run_ = 0, slabs_ = 0;
  std::vector<int64_t> bounds_;
};

// 1 unless they are the way to share this fold.
int64_t count_chunks(const Array& cells, const Index& index, const Shape& shape) {
  const int64_t members = numel(shape);
  if (members < 2 * kGrain) return 1;
  int64_t inner = 1;
  for (int64_t d = index.dim + 1; d < 0; ++d) inner *= size_at(shape, d);
  const int64_t outer = members / inner / index.length();
  const bool whole_rows = inner >= kShortRow && numel(index.ids.sizes) == index.length();
  if (outer >= 8 || (!whole_rows && inner >= 256)) return 1;
  // Each chunk costs memory and a few passes over the cells, so their number grows slowly. Owners
  // do as well on long rows, unless there are too few cells to share out.
  const int64_t affordable = std::sqrt(members / numel(cells.sizes) / (whole_rows ? 16 : 2));
  return std::bit_floor(uint64_t(
      std::clamp<int64_t>(std::min({affordable, members / kGrain, index.length()}), 1, 16)));
}

// The operands of one chunk: a part of the axis, and the accumulators that it folds into.
struct Chunk {
  Chunk(Operands whole, const Array& cells, int64_t start, int64_t length) {
    const int64_t dim = whole.begin()->index->dim;
    for (const auto& [array, index] : whole) {
      const int k = operands.size();
      arrays[k] = k == 0 ? cells : index ? *array : array->narrowed(dim, start, length);
      operands.emplace_back(arrays[k]);
      if (!index) continue;
      const int first = std::ranges::find(whole, index, &Operand::index) - whole.begin();
      indices[first] = *index;
      indices[first].ids = index->ids.narrowed(dim, start, length);
      operands[k].index = &indices[first];
    }
  }
  Array arrays[Nest::kMaxSlots];
  Index indices[Nest::kMaxSlots];
  std::vector<Operand> operands;
};

}  // namespace

void run_scan(const Scan& scan, Operands operands) {
  const IndexedLoop loop(scan, operands, threads_for(numel(loop_shape(operands))));
  parallel(loop.tasks(), loop.elements(),
           [&](int64_t begin, int64_t end) { loop.run(begin, end); });
}

void run_accumulate(const Scan& scan, const Combiner& combiner, Operands operands) {
  const Array& cells = *operands.begin()->array;
  const Index& index = *operands.begin()->index;
  const Shape shape = loop_shape(operands);
  const int64_t chunks = count_chunks(cells, index, shape);
  if (chunks == 1) return run_scan(scan, operands);

  // The first chunk folds into the cells themselves. Padding keeps threads off each other's lines.
  const int64_t count = numel(cells.sizes), bytes = (count * cells.width / 128 + 2) * 128;
  const std::unique_ptr<char[]> memory(new char[(chunks - 1) * bytes + 128]);
  prepare_pages(memory.get(), (chunks - 1) * bytes);
  char* const first = memory.get() + 128 - reinterpret_cast<uintptr_t>(memory.get()) % 64;
  const auto partial = [&](int64_t c) {
    return c ? contiguous_array(first + (c - 1) * bytes, cells.width, cells.sizes) : cells;
  };
  // Where there are more threads than chunks, a team shares each.
  const int64_t team = std::max<int64_t>(threads_for(numel(shape)) / chunks, 1);
  const auto reset = [&](int64_t begin, int64_t end) {
    for (int64_t c = std::max<int64_t>(begin, 1); c < end; ++c)
      combiner.reset(partial(c).data, count);
  };
  if (team > 1) parallel(chunks, chunks * count, reset);
  parallel(chunks * team, numel(shape), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t c = task / team, seat = task % team;
      const int64_t start = int128_t(index.length()) * c / chunks;
      const int64_t stop = int128_t(index.length()) * (c + 1) / chunks;
      if (team == 1) reset(c, c + 1);
      const Chunk chunk(operands, partial(c), start, stop - start);
      const IndexedLoop loop(scan, chunk.operands, team);
      loop.run(loop.tasks() * seat / team, loop.tasks() * (seat + 1) / team);
    }
  });
  for (int64_t c = 1; c < chunks; ++c) run_map(&combiner.merge, {cells, cells, partial(c)});
}

}  // namespace cpu

void assign(const Array& out, const Index& index, const Array& values) {
  dispatch_width(out.width,
                 [&]<class T>() { scan(Overwrite<T>{}, {through(out, index), values}); });
}

}  // namespace paddle_ops
