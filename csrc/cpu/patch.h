// One operand's part of a block of rows and columns.
#pragma once

#include "core/array.h"

// Promises that iterations are independent, so that the loop is vectorised without alias checks.
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define INLINE inline __attribute__((always_inline))

namespace paddle_ops::cpu {

// A row that is one value throughout is staged as this many copies, with a col_stride of 0.
constexpr int64_t kRepeats = 128;

INLINE void prefetch(const char* start, int64_t bytes) {
  for (int64_t b = 0; b < bytes; b += 64) __builtin_prefetch(start + b);
}

// Ids that change along a row. They are read where they lie, and checked as they are used.
struct ScatteredIds {
  const char* data;
  int64_t row_stride;
  int64_t col_stride;
  const Index* index;
};

// Element (r, c) is at data + r * row_stride + c * col_stride + id * jump. The id is ids[r], or
// comes from `scattered`, or is 0.
struct Patch {
  char* data;
  int64_t row_stride;
  int64_t col_stride;
  int64_t jump = 0;
  const int64_t* ids = nullptr;
  const ScatteredIds* scattered = nullptr;

  bool is_plain() const { return !ids && !scattered; }
  bool is_dense(int64_t rows, int64_t cols, int64_t width) const {
    return is_plain() && (cols == 1 || col_stride == width) &&
           (rows == 1 || row_stride == cols * width);
  }

  INLINE char* row(int64_t r) const { return data + r * row_stride + (ids ? ids[r] * jump : 0); }

  Patch from_row(int64_t r) const {
    return {data + r * row_stride, row_stride, col_stride, jump, ids ? ids + r : nullptr};
  }

  // Hardware cannot foresee rows that ids choose. It does take over within a long row.
  INLINE void prefetch_after(int64_t r, int64_t rows, int64_t bytes) const {
    const int64_t ahead = bytes <= 64 ? 48 : bytes <= 256 ? 16 : 4;
    if (ids && r + ahead < rows) prefetch(row(r + ahead), std::min<int64_t>(bytes, 512));
  }
};

// Where some rows of a patch start. A vector loop finds them for less than a loop over the rows
// can.
struct RowStarts {
  static constexpr int64_t kRows = 256, kAhead = 48;  // the latter only to be prefetched
  char* at[kRows + kAhead];

  // From row `first` on, of `rows` in all.
  void find(const Patch& patch, int64_t first, int64_t rows);
};

template <class T>
struct Typed : Patch {
  INLINE T* at(int64_t r, int64_t c) const {
    return reinterpret_cast<T*>(data + r * row_stride + c * col_stride);
  }
};

// A contiguous row that is read once. Scalar loops are too slow to draw it from memory in time.
template <class T>
struct Stream {
  T* data;
  int64_t
      ahead;  // bytes to what comes a while later: in this row, or in a later one of a narrow block

  INLINE Stream(T* row, int64_t row_stride, int64_t cols) : data(row), ahead(2048) {
    const int64_t bytes = cols * sizeof(T);
    if (row_stride > bytes && bytes < 4096) ahead = (bytes < 512 ? 8 : 2) * row_stride;
  }
  INLINE void prefetch(int64_t c) const {
    __builtin_prefetch(reinterpret_cast<const char*>(data + c) + ahead);
  }
};

// The common case of `visit_scattered`, in as few instructions as possible: ids and operands have
// contiguous rows, and so have the cells, either along the axis (kAlongAxis) or across it.
// Returns how many elements it did: it leaves a tail, and stops at an id outside [0, size).
template <bool kAlongAxis, class F, class Id, class Cell, class... T>
INLINE int64_t visit_line(const F& f, int64_t cols, Stream<const Id> ids, uint64_t size,
                          Cell* cells, int64_t step, Stream<T>... rest) {
  // Hardware looks a fixed number of instructions ahead, which is too few cells to hide a miss.
  constexpr int64_t kAhead = 64, kCacheBytes = 1 << 21;
  const bool is_far = kAlongAxis && size > kCacheBytes / sizeof(Cell);
  const int64_t last_to_fetch = is_far ? cols - kAhead - 4 : -1;
  int64_t start = 0;
  for (; start + 4 <= cols; start += 4) {
    (ids.prefetch(start), ..., rest.prefetch(start));
    if (start <= last_to_fetch) {
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) {  // as integers, since these ids are not checked yet
        const uintptr_t offset = uintptr_t(ids.data[start + kAhead + k]) * sizeof(Cell);
        __builtin_prefetch(reinterpret_cast<char*>(reinterpret_cast<uintptr_t>(cells) + offset));
      }
    }
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
      const int64_t c = start + k;
      const uint64_t id = int64_t(ids.data[c]);
      if (id >= size) [[unlikely]] {
        return c;
      }
      f(cells[kAlongAxis ? id : id * step + c], rest.data[c]...);
    }
  }
  return start;
}

template <bool kTuned, class Id, class F, class Cell, class... T>
INLINE void visit_scattered_by(const F& f, int64_t rows, int64_t cols, Typed<Cell> cells,
                               Typed<T>... rest) {
  const ScatteredIds ids = *cells.scattered;
  const int64_t size = ids.index->size, step = cells.jump / int64_t(sizeof(Cell));
  const int64_t wrap = ids.index->wrap;
  const bool contiguous = ((ids.col_stride == sizeof(Id)) && ... && (rest.col_stride == sizeof(T)));
  const bool along_axis = contiguous && cells.col_stride == 0 && step == 1;
  const bool across_axis = contiguous && cells.col_stride == sizeof(Cell);
  for (int64_t r = 0; r < rows; ++r) {
    const char* id_row = ids.data + r * ids.row_stride;
    const Stream line(reinterpret_cast<const Id*>(id_row), ids.row_stride, cols);
    int64_t c = 0;
    if (kTuned && along_axis) {
      c = visit_line<true>(f, cols, line, size, cells.at(r, 0), step,
                           Stream(rest.at(r, 0), rest.row_stride, cols)...);
    } else if (kTuned && across_axis) {
      c = visit_line<false>(f, cols, line, size, cells.at(r, 0), step,
                            Stream(rest.at(r, 0), rest.row_stride, cols)...);
    }
    for (; c < cols; ++c) {
      const int64_t id = *reinterpret_cast<const Id*>(id_row + c * ids.col_stride);
      const int64_t position = id + (id >> 63 & wrap);
      if (uint64_t(position) >= uint64_t(size)) ids.index->reject(id);
      f(cells.at(r, c)[position * step], *rest.at(r, c)...);
    }
  }
}

// Calls f(cell, element of each of `rest`...) for each element of a scattered patch, in order.
// kTuned adds the quick loops.
template <bool kTuned, class F, class Cell, class... T>
INLINE void visit_scattered(const F& f, int64_t rows, int64_t cols, Typed<Cell> cells,
                            Typed<T>... rest) {
  if (cells.scattered->index->ids.width == 4) {
    visit_scattered_by<kTuned, int32_t>(f, rows, cols, cells, rest...);
  } else {
    visit_scattered_by<kTuned, int64_t>(f, rows, cols, cells, rest...);
  }
}

// Moves elements of `width` bytes between any two layouts. If `from` is scattered, `to` is plain.
void copy_patch(Patch to, Patch from, int64_t rows, int64_t cols, int64_t width);

}  // namespace paddle_ops::cpu
