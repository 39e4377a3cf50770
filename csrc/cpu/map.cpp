// Loops in which every element is independent.
#include <sys/mman.h>

#include <numeric>

#include "cpu/backend.h"
#include "cpu/block.h"
#include "cpu/device.h"
#include "cpu/parallel.h"

namespace paddle_ops {
namespace cpu {
namespace {

// A dimension along which some input is contiguous although the output is not, or 0.
int transposed_dim(const Grid& grid) {
  for (int k = 1; k < grid.operands; ++k) {
    if (std::abs(grid.dims[0].stride[k]) < 64 || grid.is_scattered(k)) continue;
    const int by = grid.slot[k].by;
    for (int d = 1; d < std::ssize(grid.dims); ++d) {
      const Nest::Dim& dim = grid.dims[d];
      if (dim.stride[k] == grid.slot[k].width && (by < 0 || !dim.stride[by])) return d;
    }
  }
  return 0;
}

// Whether the rows of a block can run as one long row at little cost: each operand has them end to
// end already, or is broadcast and so is staged at most once for each row.
bool joins_cheaply(const Grid& grid) {
  const Nest::Dim &cols = grid.dims[0], &rows = grid.dims[1];
  bool some_broadcast = false;
  for (int k = 0; k < grid.operands; ++k) {
    const bool broadcast = !cols.stride[k] || !rows.stride[k];
    const bool dense =
        cols.stride[k] == grid.slot[k].width && rows.stride[k] == cols.size * cols.stride[k];
    if (grid.slot[k].by >= 0 || !(dense || broadcast)) return false;
    some_broadcast |= broadcast;
  }
  return some_broadcast && cols.size * grid.slot[0].width <= 1024;
}

// Whether short rows are best read where ids find them. The shortest are quicker to stage.
bool gathers_directly(const Grid& grid) {
  bool suits = grid.slots > grid.operands && grid.dims[0].size >= 8;
  for (int k = 0; k < grid.operands; ++k) suits &= grid.has_contiguous_rows(k);
  return suits;
}

// Returns whether a block's rows are to be staged end to end, to run as one long row.
bool choose_blocks(Grid& grid, const Loop* loop) {
  grid.avoid_tiny_blocks();
  if (const int d = transposed_dim(grid)) {
    // Blocks are tall enough to use whole cache lines of that input, and wide for the others.
    grid.move_to(1, d);
    const int64_t cols = grid.slot[0].width < 8 ? 256 : 128;
    grid.cut(kBufferElements, std::max(cols, kBufferElements / grid.dims[1].size));
    return grid.cols < kShortRow;
  }
  const bool is_short = grid.dims[0].size < kShortRow;
  if (loop && loop->takes_short_rows && is_short && gathers_directly(grid)) {
    grid.cut(kDirectBlock, kShortRow);
    return false;
  }
  const bool has_weights = loop && loop->takes_weights && grid.has_constant_rows(2);
  if (loop && !is_short && !has_weights && joins_cheaply(grid)) {
    grid.cut(kBufferElements, kBufferElements);
    return true;
  }
  const bool staged = loop && (grid.needs_staging(0) || is_short);
  const int64_t elements = staged ? kStagedBlock : kDirectBlock * ceil_div(4, grid.slot[0].width);
  for (int k = 1; k < grid.operands; ++k) {
    if (!grid.is_scattered(k) || grid.dims[0].stride[k] == 0) continue;
    // Each column reads from a line of its own: finish a few columns while they are in cache.
    // Fewer would lose more on the streams of ids and results than they gain.
    const int64_t cached = std::max<int64_t>(grid.cached_columns(k), 128);
    grid.cut(elements, std::max(cached, elements / grid.dims[1].size));
    std::swap(*std::ranges::find(grid.order, 0), *std::ranges::find(grid.order, 1));
    return is_short;
  }
  grid.cut(elements, elements);
  return is_short;
}

}  // namespace

void run_map(const Loop* loop, Operands operands) {
  Grid grid(operands, 0);
  if (grid.numel == 0) return;
  const bool flat = choose_blocks(grid, loop);
  parallel(grid.blocks(), grid.numel, [&](int64_t begin, int64_t end) {
    Block block(grid);
    Patch patches[Nest::kMaxSlots];
    for (int64_t b = begin; b < end; ++b) {
      block.seek(b);
      if (!loop) {
        copy_patch(block.patch(0), block.patch(1), block.rows, block.cols, grid.slot[0].width);
        continue;
      }
      if (flat && grid.slots > grid.operands) block.prefetch_dense();
      block.stage(patches, 0, loop->written, block.need_of(*loop, flat));
      (*loop)(patches, flat ? 1 : block.rows, flat ? block.rows * block.cols : block.cols);
      block.unstage(patches, 0, loop->written);
    }
  });
}

}  // namespace cpu

void copy(const Array& to, Operand from) { cpu::run_map(nullptr, {to, from}); }

void for_each_slab(const Shape& cells, const Shape& may_cut, const SlabWork& f) {
  // With their members and accumulators, that many stay in the L2 cache from pass to pass.
  constexpr int64_t kSlabCells = 1 << 15, kFewestSlabs = 4;
  const int64_t count = numel(cells);
  int64_t inner = count;
  for (int64_t d = -cells.size(); d < 0 && count / kFewestSlabs >= kSlabCells; ++d) {
    const int64_t size = cells[d];
    inner /= size;
    const int64_t least = ceil_div(32, inner);  // a thinner slab would use part of each cache line
    const int64_t step = std::max<int64_t>(kSlabCells / (count / size) / least, 1) * least;
    if (!may_cut[d] || size / step < kFewestSlabs) continue;
    return cpu::parallel(ceil_div(size, step), count, [&](int64_t begin, int64_t end) {
      for (int64_t s = begin; s < end; ++s) f({d, s * step, std::min(step, size - s * step)});
    });
  }
  f({});
}

bool stays_in_range(const std::function<void()>& f, bool may_underflow) {
  return !(cpu::flags_raised_by(f) & ~(may_underflow ? FE_UNDERFLOW : 0));
}

void enumerate(const Array& out) {
  int64_t* first = reinterpret_cast<int64_t*>(out.data);
  std::iota(first, first + numel(out.sizes), 0);
}

void prepare_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  // Faulting in 4 KiB pages costs more than most kernels do. This is only advice; it may fail.
  constexpr uintptr_t kHugePage = 1 << 21;
  if (bytes < int64_t(2 * kHugePage)) return;
  const uintptr_t start = reinterpret_cast<uintptr_t>(data);
  const uintptr_t first = (start + kHugePage - 1) & -kHugePage, last = (start + bytes) & -kHugePage;
  madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

}  // namespace paddle_ops
