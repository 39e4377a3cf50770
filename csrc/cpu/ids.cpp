// Passes over an index alone.
#include <bit>

#include "cpu/backend.h"
#include "cpu/block.h"
#include "cpu/parallel.h"

namespace paddle_ops {
namespace {

// A grid whose slot 1 is the ids.
cpu::Grid grid_of(const Index& index) {
  const Constant<char> nothing(0);
  const Operand operands[] = {through(nothing, index)};
  cpu::Grid grid(operands, 0);
  // Blocks of one column, in which every row has an id of its own.
  grid.dims.insert(grid.dims.begin(), {1, {}});
  grid.order.push_back(grid.order.size());
  if (grid.numel > 1 && grid.dims[1].size < 128) {
    grid.move_to(1, std::ranges::max_element(grid.dims, {}, &Nest::Dim::size) - grid.dims.begin());
  }
  grid.cut(cpu::kStagedBlock, 1);
  return grid;
}

}  // namespace

void check(const Index& index) {
  const Index each_once = index.distinct();
  const cpu::Grid grid = grid_of(each_once);
  if (grid.numel == 0) return;
  cpu::parallel(grid.blocks(), grid.numel, [&](int64_t begin, int64_t end) {
    cpu::Block block(grid);
    for (int64_t b = begin; b < end; ++b) block.seek(b);
  });
}

int64_t longest_sum(const Index& index, int64_t members) {
  const int64_t length = index.length();
  const bool has_lines = index.ids.stride(index.dim) != 0;
  // For short rows, counting costs as much as summing, unless wide accumulators would miss cache.
  const int64_t ids = numel(index.ids.sizes), width = members / std::max<int64_t>(ids, 1);
  const bool misses = index.is_line() && index.size > (1 << 18) / std::max<int64_t>(width, 1);
  const bool cheap = width >= cpu::kShortRow || misses;
  if (length <= 1 || !has_lines || !cheap || ids / kShortSum > index.size) return length;
  if (length <= kShortSum && members < cpu::kGrain) return length;

  // Ids that share a counter, as those of all lines do, only raise the bound. Wide rows can afford
  // a counter for each cell.
  const int64_t wanted = width >= 8 ? 8 * ids : ids / 128 + 1;
  std::vector<uint16_t> counts(std::bit_ceil(uint64_t(std::min(wanted, index.size))));
  const int64_t mask = counts.size() - 1;
  const cpu::Grid grid = grid_of(index);
  cpu::Block block(grid);
  uint16_t most = 0;
  for (int64_t b = 0, blocks = grid.blocks(); b < blocks; ++b) {
    block.seek(b);
    const int64_t* ids = block.ids(1);
    uint16_t* counters = counts.data();
    for (int64_t i = 0, n = block.rows; i < n; ++i)
      most = std::max(most, ++counters[ids[i] & mask]);
    if (most > kShortSum) return length;
  }
  return std::min<int64_t>(most, length);
}

}  // namespace paddle_ops
