// Walks a nest in two-dimensional blocks. Operands whose layout does not suit a loop are staged
// through buffers that stay in cache, so each formula needs only loops over contiguous rows.
#pragma once

#include "core/nest.h"
#include "cpu/loops.h"

namespace paddle_ops::cpu {

constexpr int64_t kCacheBytes = 1 << 19;   // what any L2 cache holds
constexpr int64_t kBufferElements = 4096;  // the most that a block may stage
constexpr int64_t kStagedBlock = 1024;     // keeps a few staged operands in the L1 cache
constexpr int64_t kDirectBlock = 1 << 14;  // where nothing is staged, only bounds a task

// Element `i` of a 1-D array of int32 or int64.
inline int64_t integer_at(const Array& line, int64_t i) {
  char* const at = line.data + i * line.strides[0];
  return line.width == 4 ? *as<int32_t>(at) : *as<int64_t>(at);
}

// Writes ids of this width as positions from the start of the index's axis, or throws.
void decode_ids(int64_t* out, const char* ids, int64_t stride, int64_t width, int64_t count,
                const Index& index);

// Copy between an operand, as its slot stores it, and a dense patch as formulas take it.
void load_patch(Patch dense, Patch operand, int64_t rows, int64_t cols, const Nest::Slot& slot);
void store_patch(Patch operand, Patch dense, int64_t rows, int64_t cols, const Nest::Slot& slot);

// A nest cut into blocks. dims[0] runs along a block's rows and dims[1] down its columns.
struct Grid : Nest {
  int64_t rows = 1, cols = 1;  // of a whole block
  Shape order;                 // the dimensions from the fastest to the slowest, between blocks

  Grid(std::span<const Operand> list, int lead);

  // Makes dimension `d` that of the columns (place 0) or of the rows (place 1).
  void move_to(int place, int d);
  // Makes the rows run along the largest other dimension, if blocks would be tiny otherwise.
  void avoid_tiny_blocks();
  // Sets the block to about `elements`, in rows of at most `most_cols`.
  void cut(int64_t elements, int64_t most_cols);
  // Visits all blocks that fold into the same cells in a run. Returns the length of such a run.
  int64_t group_folded();

  int64_t extent(int d) const { return d == 0 ? cols : d == 1 ? rows : 1; }
  int64_t blocks(int d) const { return ceil_div(dims[d].size, extent(d)); }
  int64_t blocks() const;

  // Whether the ids that operand `k` is seen through change along a row.
  bool is_scattered(int k) const { return slot[k].by >= 0 && dims[0].stride[slot[k].by] != 0; }
  bool has_contiguous_rows(int k) const {
    return slot[k].stored == Stored::kAsIs &&
           (dims[0].size == 1 || (dims[0].stride[k] == slot[k].width && !is_scattered(k)));
  }
  // Whether each row of operand `k` is one value, so that a few repeats can stand in for it.
  bool has_constant_rows(int k) const { return dims[0].stride[k] == 0 && !is_scattered(k); }
  // Whether any operand from `first` on must be copied in full to get contiguous rows.
  bool needs_staging(int first) const;
  // The widest rows for which all that scattered operand `k` can reach stays in the L2 cache.
  int64_t cached_columns(int k) const;
};

// One thread's position in a grid.
class Block {
 public:
  int64_t rows = 0, cols = 0;

  explicit Block(const Grid& grid);

  // Moves to block `number`, and reads and checks the ids that whole rows share.
  void seek(int64_t number);
  // Drops the rows whose id, for the first operand, is outside [low, high).
  void keep_rows(int64_t low, int64_t high);

  // The checked ids in a slot, one for each row.
  const int64_t* ids(int slot) const;
  // Where operand `k` lies.
  Patch patch(int k) const;
  // The same as a scattered patch, even if rows share their ids.
  Patch scattered_patch(int k) const;

  // Has the operands that need no staging fetched from memory while the others are gathered.
  void prefetch_dense() const;

  // kWeightedRows is kContiguousRows for a loop that takes weights.
  enum class Need { kStridedRows, kContiguousRows, kWeightedRows, kDense };
  // For a loop that runs over the rows, or over all of them as one if `flat`.
  Need need_of(const Loop& loop, bool flat) const {
    if (flat) return Need::kDense;
    return loop.takes_weights && cols >= kShortRow ? Need::kWeightedRows : Need::kContiguousRows;
  }
  // Fills patches[first...] with the operands or their stand-ins. The first `written` are outputs.
  void stage(Patch* patches, int first, int written, Need need);
  // Writes stand-ins of outputs back.
  void unstage(const Patch* patches, int first, int written) const;

  // Applies a formula to operands 1 and up, and returns its results, of this width, in a buffer.
  Patch terms(const Loop& loop, int64_t width);

 private:
  struct Buffers;
  void decode(int slot);

  const Grid& grid_;
  Buffers& buffers_;
  char* data_[Nest::kMaxSlots];
  ScatteredIds scattered_[Nest::kMaxSlots];
  bool picked_ = false;
  // What each buffer holds, so that a broadcast operand is staged only once.
  struct Held {
    const char* data = nullptr;
    int64_t rows = 0, cols = 0;
    bool operator==(const Held&) const = default;
  } held_[Nest::kMaxSlots];
};

}  // namespace paddle_ops::cpu
