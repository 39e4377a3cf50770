// How loops are cut into launches and shared among threads. Nothing here depends on a formula.
#include "core/memory.h"
#include "cuda/atomic.h"
#include "cuda/fold.h"
#include "cuda/reduce.h"

namespace paddle_ops::cuda {
namespace {

int64_t bit_ceil(int64_t n) { return std::bit_ceil(uint64_t(n)); }
int64_t bit_floor(int64_t n) { return std::bit_floor(uint64_t(std::max<int64_t>(n, 1))); }

// The dimension that does most to put a nest beyond a launch's reach, or -1.
int too_long(const Nest& nest) {
  const auto longest = [&](const auto& length_of) {
    return std::ranges::max_element(nest.dims, {}, length_of) - nest.dims.begin();
  };
  for (int k = 0; k < nest.slots; ++k) {
    const auto bytes_along = [&](const Nest::Dim& dim) {
      return (dim.size - 1) * std::abs(dim.stride[k]);
    };
    int64_t reach = 0;
    for (const Nest::Dim& dim : nest.dims) reach += bytes_along(dim);
    if (reach > kMaxReach) return longest(bytes_along);
  }
  return nest.numel > kMaxReach ? longest(&Nest::Dim::size) : -1;
}

Piece narrowed(Piece piece, int d, int64_t start, int64_t length) {
  Nest& nest = piece.nest;
  Nest::Dim& dim = nest.dims[d];
  for (int k = 0; k < nest.slots; ++k) nest.slot[k].data += start * dim.stride[k];
  piece.resumes |= start && dim.folded();
  nest.numel = nest.numel / dim.size * length;
  dim.size = length;
  if (length == 1) nest.dims.erase(nest.dims.begin() + d);
  return piece;
}

bool has_ragged_end(const Nest& nest) {
  constexpr int64_t kLongLine = 1 << 16;  // below this, packs save less than a launch costs
  if (nest.dims.size() != 1 || nest.numel < kLongLine || nest.numel % kPack == 0) return false;
  return can_pack(narrowed({nest, false}, 0, 0, kPack).nest, 1, 1);
}

void cut(Piece piece, std::vector<Piece>& pieces) {
  int d = too_long(piece.nest);
  const bool is_ragged = d < 0 && has_ragged_end(piece.nest);
  if (d < 0 && !is_ragged) return pieces.push_back(std::move(piece));
  d = std::max(d, 0);
  const int64_t size = piece.nest.dims[d].size;
  const int64_t first = is_ragged ? size - size % kPack : bit_floor(size - 1);
  cut(narrowed(piece, d, 0, first), pieces);
  cut(narrowed(piece, d, first, size - first), pieces);
}

}  // namespace

Scratch::Scratch(int64_t bytes) {
  const auto buffer = std::make_shared<Buffer>(scratch(Shape(1, bytes), 1));
  owner_ = buffer;
  data_ = buffer->data;
}

Slot::Slot(const Nest& nest, int k, int pack)
    : data(nest.slot[k].data),
      jump(nest.slot[k].jump),
      step(pack > 1 ? nest.dims[0].stride[k] : 0),
      by(nest.slot[k].by < 0 ? -1 : nest.slot[k].by - nest.operands),
      is_constant(nest.slot[k].is_constant),
      stored(nest.slot[k].stored),
      is_plain(!is_constant && stored == Stored::kAsIs && (pack == 1 || step)),
      value{} {
  if (is_constant) std::memcpy(value, data, nest.slot[k].width);
}

bool can_pack(const Nest& nest, int skipped, int written) {
  if (nest.dims.empty() || nest.dims[0].size % kPack) return false;
  for (int k = skipped; k < nest.slots; ++k) {
    const Nest::Slot& slot = nest.slot[k];
    const int64_t step = nest.dims[0].stride[k];
    if (step == 0 && k >= written) continue;
    uint64_t bits = reinterpret_cast<uintptr_t>(slot.data) | slot.jump;
    for (size_t d = 1; d < nest.dims.size(); ++d) bits |= nest.dims[d].stride[k];
    const bool is_aligned = bits % std::min<int64_t>(slot.width * kPack, 16) == 0;
    if (k >= nest.operands || step != slot.width || !is_aligned) return false;
  }
  return true;
}

std::vector<Piece> pieces_of(Nest nest) {
  std::vector<Piece> pieces;
  cut({std::move(nest), false}, pieces);
  return pieces;
}

int64_t row_of(const Nest& nest) {
  constexpr int64_t kLongRow = 1 << 16;
  int64_t row = 1;
  for (const Nest::Dim& dim : nest.dims) {
    if (dim.folded()) return row;
    if ((row *= dim.size) > kLongRow) break;
  }
  return kThreads;
}

Shares::Shares(const Nest& nest, int pack, int batch)
    : packs_members(!nest.dims.empty() && nest.dims[0].folded()), has_lines(true) {
  int64_t cells = 1, members = 1;
  for (const Nest::Dim& dim : nest.dims) {
    if (dim.folded()) {
      has_lines &= members == 1;
      for (int k = nest.operands; k < nest.slots; ++k) has_lines &= dim.stride[k] == 0;
    }
    (dim.folded() ? members : cells) *= dim.size;
  }
  (packs_members ? members : cells) /= pack;
  // A thread should get a full batch, and a warp should read one stretch of memory. Teams grow
  // beyond that only to fill the device.
  const int64_t useful = bit_ceil(ceil_div(members, batch));
  const int64_t across = packs_members ? 1 : std::min<int64_t>(bit_ceil(cells), kWarp);
  const int64_t wanted = std::max(kWarp / across, bit_ceil(ceil_div(4 * kBusyThreads, cells)));
  const int64_t seats = std::min({useful, wanted, kThreads / across});
  teams = Teams(seats, packs_members ? 1 : kThreads / seats);
  slabs = Divisor<int32_t>(teams.blocks_for(cells));
  constexpr int64_t kBatchesInAChunk = 4;  // for each thread, or it does not repay the join
  chunks = std::clamp<int64_t>(members / (seats * batch * kBatchesInAChunk), 1,
                               std::max<int64_t>(4 * kBusyThreads / kThreads / slabs.value, 1));
}

Folding::Folding(const Nest& nest, const Order& order)
    : Order(order), row(1), folded(1), needs_rows(false), is_plain(offsets.width == 4) {
  const int other = nest.operands + 1;  // the slot of the second index
  const Index* const second = nest.slots > other ? nest.slot[other].index : nullptr;
  if (!second || !second->is_line() || second->length() != count) others = {};
  Nest unfolded = nest;
  unfolded.dims.clear();
  for (const Nest::Dim& dim : nest.dims) {
    if (!dim.folded()) {
      unfolded.dims.push_back(dim);
      row *= by_role(nest, dim, true, false, false) ? dim.size : 1;
      continue;
    }
    is_plain &= folded == 1;
    folded *= dim.size;
    for (int k = 0; k < nest.slots; ++k) {
      is_plain &= std::abs(dim.stride[k]) <= kMaxReach;
      needs_rows |= k < nest.operands && dim.stride[k] != 0;
    }
  }
  needs_rows |= second && !others.data;
  require(nest.numel / row == count && (rows.data || !needs_rows),
          "the plan does not fit the loop");

  // Neither the seats nor the chunks depend on packs, so that alignment changes no bits.
  constexpr int64_t kMembersForASeat = 4, kShortRun = 64, kLongRun = 256;
  const int64_t lanes = ceil_div(row, kPack);
  seats = std::min(bit_floor(count / groups / kMembersForASeat), bit_floor(kWarp / lanes));
  // Short chunks keep a hub from outlasting the rest. A small call does better without a join.
  const int64_t run =
      count <= seats * kLongRun ? kLongRun : bit_floor(count * lanes / kBusyThreads);
  const int64_t chunk = seats * std::clamp(run, kShortRun, kLongRun);
  chunk_bits = std::countr_zero(uint64_t(chunk));
  chunks = count > chunk ? ceil_div(count, chunk) : 0;

  unfolded.numel /= folded;
  is_plain &= too_long(unfolded) < 0 && (chunks + groups) * row < INT32_MAX - kThreads &&
              count < INT32_MAX - chunk && (!second || second->size <= INT32_MAX);
  for (int k = 0; k < nest.operands; ++k) is_plain &= std::abs(nest.slot[k].jump) <= kMaxReach;
}

int64_t fan_in_for(int64_t chunks) {
  constexpr int kMostBits = 7;
  const int bits = std::bit_width(uint64_t(chunks - 1));
  return int64_t(1) << ceil_div(bits, ceil_div(bits, kMostBits));
}

}  // namespace paddle_ops::cuda
