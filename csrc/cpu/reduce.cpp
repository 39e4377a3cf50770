// Reductions along any dimensions. A slab of cells is folded in cache from all of its members,
// then finished into the output. Slabs, lanes and chunks follow from shapes and strides alone, so
// the order of the arithmetic is the same for any number of threads.
#include <bit>
#include <memory>

#include "cpu/backend.h"
#include "cpu/block.h"
#include "cpu/parallel.h"

namespace paddle_ops::cpu {
namespace {

constexpr int64_t kSlabCols = 1024;  // whose accumulators stay in the L1 cache
constexpr int64_t kChunkRows =
    128;  // beside which setting up and merging accumulators costs little

enum class Pattern {
  kRows,     // each row of a block folds into one cell
  kColumns,  // each column folds into one cell
  kThin,     // the same with few columns: rows lie end to end, and are folded last of all
};

// The innermost dimension from `first` on that satisfies `wanted`, or -1.
template <class F>
int find_dim(const Grid& grid, int first, F wanted) {
  const auto found = std::find_if(grid.dims.begin() + first, grid.dims.end(), wanted);
  return found == grid.dims.end() ? -1 : found - grid.dims.begin();
}

Pattern choose_blocks(Grid& grid) {
  using Dim = Nest::Dim;
  auto& dims = grid.dims;
  if (!dims[0].folded() && dims[0].size < kShortRow && dims[1].folded() && dims[1].size >= 16) {
    grid.cut(kBufferElements, kBufferElements);
    return Pattern::kThin;
  }
  const bool gathers_rows = grid.slots > grid.operands && dims[0].folded();
  if (dims[0].size < 16 && !gathers_rows) {
    // Too short to loop over: staging turns a longer dimension into the rows.
    const int longer = find_dim(grid, 0, [](const Dim& dim) { return dim.size >= kShortRow; });
    grid.move_to(
        0, longer >= 0 ? longer : std::ranges::max_element(dims, {}, &Dim::size) - dims.begin());
  }
  const bool folded = dims[0].folded();
  const auto opposite = [&](const Dim& dim) { return dim.folded() != folded; };
  int other = find_dim(grid, 1, [&](const Dim& dim) { return opposite(dim) && dim.size >= 16; });
  if (other < 0) other = find_dim(grid, 1, opposite);
  if (other < 0 && folded) other = 1;
  if (other < 0) {
    other = dims.size();
    dims.push_back({1, {}});
    grid.order.push_back(other);
  }
  grid.move_to(1, other);
  if (grid.needs_staging(1) || grid.dims[0].size < kShortRow) {
    grid.cut(kBufferElements, folded ? kBufferElements : kStagedBlock / 2);
  } else if (folded) {
    const int64_t elements = std::clamp(grid.numel / 16, kDirectBlock, 4 * kDirectBlock);
    grid.cut(elements, elements);
  } else {
    // Slabs of equal width, in whole cache lines.
    const int64_t size = dims[0].size, cols = ceil_div(size, 16 * ceil_div(size, kSlabCols)) * 16;
    grid.cut(std::max(kDirectBlock, kChunkRows * cols), cols);
  }
  return folded ? Pattern::kRows : Pattern::kColumns;
}

class Reducer {
 public:
  Reducer(const Reduction& loops, Grid& grid)
      : loops_(loops), grid_(grid), pattern_(choose_blocks(grid)), width_(loops.combiner.width) {
    run_ = grid.group_folded();
    slabs_ = grid.blocks() / run_;
    cells_ = pattern_ != Pattern::kRows ? grid.cols : grid.dims[1].folded() ? 1 : grid.rows;
    // Few slabs: their members are cut into chunks, each of which is long beside its merge.
    const int64_t members = grid.numel / slabs_;
    const int64_t most =
        std::min({run_, 64 / slabs_, members / kGrain, members / cells_ / kChunkRows});
    chunks_ = std::max<int64_t>(most / 2 * 2, 1);
  }

  void run() const {
    const int64_t bytes = cells_ * width_;
    const auto partials = allocate(chunks_ > 1 ? slabs_ * chunks_ * bytes : 0);
    parallel(slabs_ * chunks_, grid_.numel, [&](int64_t begin, int64_t end) {
      Block block(grid_);
      const auto memory = allocate((lanes() + 1) * bytes + 64);
      char* const acc = memory.get() + -reinterpret_cast<uintptr_t>(memory.get()) % 64;
      for (int64_t task = begin; task < end; ++task) {
        // Neighbouring tasks read neighbouring memory.
        const int64_t slab = task % slabs_, chunk = task / slabs_;
        fold(block, acc, slab, chunk);
        if (chunks_ == 1) {
          finish(block, acc, slab);
        } else {
          std::copy_n(acc, bytes, partials.get() + (slab * chunks_ + chunk) * bytes);
        }
      }
    });
    if (chunks_ == 1) return;
    Block block(grid_);
    const auto spare = allocate(2 * bytes);
    for (int64_t slab = 0; slab < slabs_; ++slab) {
      char* acc = partials.get() + slab * chunks_ * bytes;
      merge_rows(acc, chunks_);
      std::copy_n(acc, bytes, spare.get());
      finish(block, spare.get(), slab);
    }
  }

 private:
  static std::unique_ptr<char[]> allocate(int64_t bytes) {
    return std::unique_ptr<char[]>(bytes ? new char[bytes] : nullptr);
  }

  // How many thin rows fold side by side. A power of two makes whole vectors of them.
  int64_t lanes() const {
    if (pattern_ != Pattern::kThin) return 1;
    return std::bit_floor(uint64_t(std::min(255 / grid_.cols, grid_.rows / 4)));
  }

  // Merges `count` rows of accumulators into the first, by halves.
  void merge_rows(char* acc, int64_t count) const {
    for (; count > 1; count -= count / 2) {
      const Patch low{acc, 0, width_}, high{acc + (count - count / 2) * cells_ * width_, 0, width_};
      const Patch halves[] = {low, low, high};
      loops_.combiner.merge(halves, 1, count / 2 * cells_);
    }
  }

  // A dense block of short rows, as long rows of several each, and what is left over.
  void fold_thin(Patch* patches, int64_t rows) const {
    const int64_t length = lanes() * grid_.cols, whole = rows / lanes();
    for (int k = 1; k < grid_.operands; ++k) {
      const int64_t width = grid_.slot[k].formula_width();
      patches[k] = {patches[k].data, length * width, width};
    }
    loops_.into_row(patches, whole, length);
    for (int k = 1; k < grid_.operands; ++k) patches[k].data += whole * patches[k].row_stride;
    loops_.into_row(patches, 1, rows % lanes() * grid_.cols);
  }

  void fold(Block& block, char* acc, int64_t slab, int64_t chunk) const {
    loops_.combiner.reset(acc, lanes() * cells_);
    Patch patches[Nest::kMaxSlots];
    patches[0] = {acc, pattern_ == Pattern::kRows && cells_ > 1 ? width_ : 0, width_};
    const auto start_of = [&](int64_t k) {
      return run_ / chunks_ * k + run_ % chunks_ * k / chunks_;
    };
    for (int64_t b = start_of(chunk), last = start_of(chunk + 1); b < last; ++b) {
      block.seek(slab * run_ + b);
      if (pattern_ == Pattern::kThin) {
        block.stage(patches, 1, 0, Block::Need::kDense);
        fold_thin(patches, block.rows);
      } else {
        const bool is_short = pattern_ == Pattern::kRows && block.cols < kShortRow;
        block.stage(patches, 1, 0, is_short ? Block::Need::kDense : Block::Need::kContiguousRows);
        (pattern_ == Pattern::kRows ? loops_.into_one : loops_.into_row)(patches, block.rows,
                                                                         block.cols);
      }
    }
    merge_rows(acc, lanes());
  }

  // The memory after the slab's accumulators is free for staging the output.
  void finish(Block& block, char* acc, int64_t slab) const {
    block.seek(slab * run_);
    const bool down = pattern_ == Pattern::kRows;
    const int64_t count = std::min(cells_, down ? block.rows : block.cols);
    const int64_t width = grid_.slot[0].width;
    const Patch out{block.patch(0).data, 0, grid_.dims[down].stride[0]};
    const bool direct = out.is_dense(1, count, width);
    const Patch patches[] = {direct ? out : Patch{acc + cells_ * width_, 0, width},
                             {acc, 0, width_}};
    loops_.finish(patches, 1, count);
    if (!direct) copy_patch(out, patches[0], 1, count, width);
  }

  const Reduction& loops_;
  const Grid& grid_;
  Pattern pattern_;
  int64_t width_;  // of an accumulator, which is at least that of the output
  int64_t run_, slabs_, cells_, chunks_;
};

// Whether each result is a short sum over elements that lie side by side in both operands.
bool has_short_runs(const Grid& grid) {
  const Nest::Dim& run = grid.dims[0];
  const auto is_folded = [](const Nest::Dim& dim) { return dim.folded(); };
  bool suits = run.folded() && run.size <= kShortSum &&
               std::none_of(grid.dims.begin() + 1, grid.dims.end(), is_folded);
  for (int k = 1; k < grid.operands; ++k)
    suits &= run.stride[k] == grid.slot[k].width && !grid.is_scattered(k);
  return suits;
}

// All the runs of a row are done together, so that the row is fetched once.
void run_dots(Dots dots, Grid& grid) {
  const int64_t length = grid.dims[0].size;
  const Nest::Dim next = grid.dims[1];
  bool joins = grid.dims.size() > 2 && next.stride[0] == grid.slot[0].width &&
               next.size * length <= kBufferElements;
  for (int k = 1; k < grid.slots; ++k) joins &= next.stride[k] == length * grid.dims[0].stride[k];
  if (joins) {
    grid.dims[0].size *= next.size;
    grid.dims.erase(grid.dims.begin() + 1);
    grid.order.pop_back();
  }
  grid.cut(grid.needs_staging(1) ? kBufferElements : 4 * kDirectBlock, kBufferElements);
  // Few rows stay in cache only if no operand streams through it.
  const auto has_few_rows = [&](const Nest::Slot& slot) {
    return slot.jump && grid.slot[slot.by].index->size <= kCacheBytes / std::abs(slot.jump);
  };
  const bool stay_in_cache = has_few_rows(grid.slot[1]) && has_few_rows(grid.slot[2]);
  parallel(grid.blocks(), grid.numel, [&](int64_t begin, int64_t end) {
    Block block(grid);
    Patch patches[Nest::kMaxSlots];
    for (int64_t b = begin; b < end; ++b) {
      block.seek(b);
      patches[0] = block.patch(0);
      block.stage(patches, 1, 0, Block::Need::kContiguousRows);
      dots(patches, block.rows, block.cols / length, length, !stay_in_cache);
    }
  });
}

}  // namespace

void run_reduce(const Reduction& reduction, Operands operands) {
  Grid grid(operands, 1);
  if (grid.numel && reduction.dots && has_short_runs(grid)) return run_dots(reduction.dots, grid);
  if (grid.numel) {
    // With the flags clear, the many looks at them within need not clear and restore them.
    const int raised = flags_raised_by([&] { Reducer(reduction, grid).run(); });
    if (raised) std::feraiseexcept(raised);
    return;
  }
  const Array identity{static_cast<char*>(const_cast<void*>(reduction.combiner.identity)),
                       reduction.combiner.width,
                       {},
                       {}};
  run_map(&reduction.finish, {*operands.begin(), identity});
}

}  // namespace paddle_ops::cpu
