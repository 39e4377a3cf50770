#include "cpu/block.h"

#include <memory>
#include <numeric>

namespace paddle_ops::cpu {

Grid::Grid(std::span<const Operand> list, int lead) : Nest(list, lead) {
  while (dims.size() < 2) dims.push_back({1, {}});
  order = Shape(dims.size());
  std::iota(order.begin(), order.end(), 0);
}

void Grid::move_to(int place, int d) {
  std::swap(dims[place], dims[d]);
  for (int64_t& entry : order) entry = entry == place ? d : entry == d ? place : entry;
}

void Grid::avoid_tiny_blocks() {
  if (dims[0].size * dims[1].size >= 128) return;
  const auto largest = std::ranges::max_element(dims.begin() + 1, dims.end(), {}, &Dim::size);
  move_to(1, largest - dims.begin());
}

void Grid::cut(int64_t elements, int64_t most_cols) {
  cols = std::min({dims[0].size, elements, most_cols});
  rows = std::min({dims[1].size, elements / cols, kStagedBlock});
  for (int k = 1; k < operands; ++k) {
    if (!has_contiguous_rows(k)) rows = std::min(rows, kBufferElements / std::min(cols, kRepeats));
  }
}

int64_t Grid::group_folded() {
  int64_t run = 1;
  auto next = order.begin();
  for (auto entry = order.begin(); entry != order.end(); ++entry) {
    if (!dims[*entry].folded()) continue;
    run *= blocks(*entry);
    std::rotate(next++, entry, entry + 1);
  }
  return run;
}

int64_t Grid::blocks() const {
  int64_t total = 1;
  for (int d : order) total *= blocks(d);
  return total;
}

bool Grid::needs_staging(int first) const {
  for (int k = first; k < operands; ++k) {
    if (!has_contiguous_rows(k) && !has_constant_rows(k)) return true;
  }
  return false;
}

int64_t Grid::cached_columns(int k) const {
  const int64_t fits = kCacheBytes / slot[k].width / slot[slot[k].by].index->size;
  return std::max<int64_t>(fits / 32 * 32, 32);
}

struct Block::Buffers {
  alignas(
      64) char slot[Nest::kMaxSlots][kBufferElements * kWidest + 320];  // padded against aliasing
  int64_t picks[kBufferElements];

  static Buffers& of_this_thread() {
    thread_local const std::unique_ptr<Buffers> buffers(new Buffers);
    return *buffers;
  }
};

Block::Block(const Grid& grid) : grid_(grid), buffers_(Buffers::of_this_thread()) {}

void Block::seek(int64_t number) {
  for (int k = 0; k < grid_.slots; ++k) data_[k] = grid_.slot[k].data;
  for (int d : grid_.order) {
    const Nest::Dim& dim = grid_.dims[d];
    int64_t start = 0;
    if (number) {
      const int64_t blocks = grid_.blocks(d);
      start = number % blocks * grid_.extent(d);
      number /= blocks;
      for (int k = 0; k < grid_.slots; ++k) data_[k] += start * dim.stride[k];
    }
    if (d < 2) (d == 0 ? cols : rows) = std::min(grid_.extent(d), dim.size - start);
  }
  picked_ = false;
  for (int k = grid_.operands; k < grid_.slots; ++k) decode(k);
}

namespace {

template <class Id>
void decode_line(int64_t* out, const char* data, int64_t stride, int64_t count,
                 const Index& index) {
  const int64_t size = index.size, wrap = index.wrap;
  const auto read = [&](int64_t step) {
    int64_t bad = 0;  // negative once an id is out of range
    INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      const int64_t id = reinterpret_cast<const Id*>(data)[i * step];
      const int64_t position = id + (id < 0 ? wrap : 0);
      bad |= position | int64_t(uint64_t(size - 1) - position);
      out[i] = position;
    }
    return bad >= 0;
  };
  // Most ids lie side by side and are not negative, which is quicker to see.
  const auto read_plain = [&] {
    const Id last = std::min<int64_t>(size - 1, std::numeric_limits<Id>::max());
    Id bad = 0;
    INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      const Id id = reinterpret_cast<const Id*>(data)[i];
      bad |= id | Id(Wrapping<Id>(last) - Wrapping<Id>(id));
      out[i] = id;
    }
    return bad >= 0;
  };
  if (stride == sizeof(Id) ? read_plain() || read(1) : read(stride / int64_t(sizeof(Id)))) return;
  const int64_t bad = *std::find_if(out, out + count, [&](auto i) { return i < 0 || i >= size; });
  index.reject(bad < 0 ? bad - wrap : bad);
}

constexpr int64_t kMostConverted = 1 << 13;  // elements of a patch

template <class To, class From>
void convert(Patch to, Patch from, int64_t rows, int64_t cols) {
  const Convert<To, From> formula{};
  const Patch patches[] = {to, from};
  loop_of(formula)(patches, rows, cols);
}

bool has_long_rows(Patch operand, int64_t cols) {
  return !operand.scattered && operand.col_stride == 2 && cols >= kShortRow;
}

}  // namespace

void decode_ids(int64_t* out, const char* ids, int64_t stride, int64_t width, int64_t count,
                const Index& index) {
  (width == 4 ? decode_line<int32_t> : decode_line<int64_t>)(out, ids, stride, count, index);
}

void load_patch(Patch dense, Patch operand, int64_t rows, int64_t cols, const Nest::Slot& slot) {
  if (slot.stored == Stored::kAsIs) return copy_patch(dense, operand, rows, cols, slot.width);
  const auto widen = slot.stored == Stored::kHalf ? convert<float, Half> : convert<float, BFloat16>;
  if (has_long_rows(operand, cols)) return widen(dense, operand, rows, cols);
  alignas(64) char halves[2 * kMostConverted];
  copy_patch({halves, 2 * cols, 2}, operand, rows, cols, 2);
  widen(dense, {halves, 0, 2}, 1, rows * cols);
}

void store_patch(Patch operand, Patch dense, int64_t rows, int64_t cols, const Nest::Slot& slot) {
  if (slot.stored == Stored::kAsIs) return copy_patch(operand, dense, rows, cols, slot.width);
  const auto round = slot.stored == Stored::kHalf ? convert<Half, float> : convert<BFloat16, float>;
  if (has_long_rows(operand, cols)) return round(operand, dense, rows, cols);
  alignas(64) char halves[2 * kMostConverted];
  round({halves, 0, 2}, dense, 1, rows * cols);
  copy_patch(operand, {halves, 2 * cols, 2}, rows, cols, 2);
}

void Block::decode(int k) {
  const Nest::Slot& slot = grid_.slot[k];
  const int64_t col_stride = grid_.dims[0].stride[k], row_stride = grid_.dims[1].stride[k];
  scattered_[k] = {data_[k], row_stride, col_stride, slot.index};
  const Held wanted{data_[k], rows, 1};
  if (col_stride || held_[k] == wanted) return;
  held_[k] = wanted;
  if (row_stride == slot.width) prefetch(data_[k] + rows * row_stride, rows * row_stride);  // next
  decode_ids(as<int64_t>(buffers_.slot[k]), data_[k], row_stride, slot.width, rows, *slot.index);
}

void Block::keep_rows(int64_t low, int64_t high) {
  const int64_t* owners = ids(grid_.slot[0].by);
  // Sorted ids, and clustered ones, settle most blocks as a whole.
  int64_t least = INT64_MAX, most = 0;
  for (int64_t r = 0, end = rows; r < end; ++r) {
    least = std::min(least, owners[r]);
    most = std::max(most, owners[r]);
  }
  if (most < low || least >= high) rows = 0;
  if (rows == 0 || (least >= low && most < high)) return;

  int64_t* picks = buffers_.picks;
  int64_t kept = 0;
  for (int64_t r = 0, end = rows; r < end; ++r) {
    picks[kept] = r;
    kept += uint64_t(owners[r] - low) < uint64_t(high - low);
  }
  for (int k = grid_.operands; k < grid_.slots; ++k) {
    int64_t* list = reinterpret_cast<int64_t*>(buffers_.slot[k]);
    for (int64_t r = 0; r < kept; ++r) list[r] = list[picks[r]];
    held_[k] = {};
  }
  rows = kept;
  picked_ = true;
}

const int64_t* Block::ids(int slot) const {
  return reinterpret_cast<const int64_t*>(buffers_.slot[slot]);
}

Patch Block::patch(int k) const {
  const Nest::Slot& slot = grid_.slot[k];
  const int64_t col_stride = grid_.dims[0].stride[k], row_stride = grid_.dims[1].stride[k];
  if (grid_.is_scattered(k)) return scattered_patch(k);
  if (slot.jump && rows && !grid_.dims[1].stride[slot.by]) {  // the whole block has one id
    return {data_[k] + ids(slot.by)[0] * slot.jump, row_stride, col_stride};
  }
  if (slot.jump) return {data_[k], row_stride, col_stride, slot.jump, ids(slot.by)};
  if (picked_ && row_stride) return {data_[k], 0, col_stride, row_stride, buffers_.picks};
  return {data_[k], row_stride, col_stride};
}

Patch Block::scattered_patch(int k) const {
  const Nest::Slot& slot = grid_.slot[k];
  return {data_[k], grid_.dims[1].stride[k], grid_.dims[0].stride[k], slot.jump,
          nullptr,  &scattered_[slot.by]};
}

void Block::prefetch_dense() const {
  for (int k = 0; k < grid_.operands; ++k) {
    const Patch operand = patch(k);
    const int64_t width = grid_.slot[k].width;
    if (operand.is_dense(rows, cols, width)) prefetch(operand.data, rows * cols * width);
  }
}

void Block::stage(Patch* patches, int first, int written, Need need) {
  for (int k = first; k < grid_.operands; ++k) {
    const int64_t width = grid_.slot[k].formula_width();
    const Patch source = patch(k);
    const bool suits = need == Need::kStridedRows ? source.is_plain() && source.col_stride
                       : need == Need::kDense     ? source.is_dense(rows, cols, width)
                                                  : grid_.has_contiguous_rows(k);
    if (suits && grid_.slot[k].stored == Stored::kAsIs) {
      patches[k] = source;
      if (need == Need::kDense) patches[k].col_stride = width;  // a single column may have had 0
      continue;
    }
    // What repeats is staged once: one row of equal rows, and the start of a constant row.
    const bool may_repeat = need == Need::kContiguousRows || need == Need::kWeightedRows;
    const bool one_row = may_repeat && source.is_plain() && source.row_stride == 0;
    const bool is_weight = need == Need::kWeightedRows && k == 2 && patches[1].col_stride;
    const int64_t repeats = is_weight ? 1 : kRepeats;
    const bool is_repeated = may_repeat && grid_.has_constant_rows(k) && cols > repeats;
    const Held wanted{source.data, one_row ? 1 : rows, is_repeated ? repeats : cols};
    const Patch buffer{buffers_.slot[k], wanted.cols * width, width};
    patches[k] = {buffer.data, one_row ? 0 : buffer.row_stride, is_repeated ? 0 : width};
    if (k < written || (source.is_plain() && held_[k] == wanted)) continue;
    load_patch(buffer, source, wanted.rows, wanted.cols, grid_.slot[k]);
    held_[k] = source.is_plain() ? wanted : Held{};
  }
}

void Block::unstage(const Patch* patches, int first, int written) const {
  for (int k = first; k < written; ++k) {
    if (patches[k].data != buffers_.slot[k]) continue;
    store_patch(patch(k), patches[k], rows, cols, grid_.slot[k]);
  }
}

Patch Block::terms(const Loop& loop, int64_t width) {
  Patch patches[Nest::kMaxSlots] = {{buffers_.slot[0], cols * width, width}};
  const bool flat = cols < kShortRow;
  stage(patches, 1, 0, need_of(loop, flat));
  loop(patches, flat ? 1 : rows, flat ? rows * cols : cols);
  return patches[0];
}

}  // namespace paddle_ops::cpu
