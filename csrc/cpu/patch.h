// One operand's part of a block of rows and columns.
#pragma once

#include <algorithm>
#include <cstdint>

// Promises that iterations are independent, so that the loop is vectorised without alias checks.
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace paddle_ops::cpu {

// Element (r, c) is at data + r * row_stride + c * col_stride + id * jump, where id is
// ids[r * cols + c] if `scattered`, ids[r] if not, and 0 without ids.
struct Patch {
  char* data;
  int64_t row_stride;
  int64_t col_stride;
  const int64_t* ids = nullptr;
  int64_t jump = 0;
  bool scattered = false;

  char* row(int64_t r) const { return data + r * row_stride + (ids ? ids[r] * jump : 0); }

  bool is_dense(int64_t rows, int64_t cols, int64_t width) const {
    return !ids && (cols == 1 || col_stride == width) && (rows == 1 || row_stride == cols * width);
  }

  // Hardware cannot foresee rows that ids choose. It does take over within a long row.
  void prefetch_after(int64_t r, int64_t rows, int64_t bytes) const {
    constexpr int64_t kRowsAhead = 12, kMostBytes = 512;
    if (!ids || r + kRowsAhead >= rows) return;
    const char* start = row(r + kRowsAhead);
    for (int64_t b = 0; b < std::min(bytes, kMostBytes); b += 64) __builtin_prefetch(start + b);
  }
};

// Moves elements of `width` bytes between any two layouts. Only `from` may be scattered.
void copy_patch(Patch to, Patch from, int64_t rows, int64_t cols, int64_t width);

}  // namespace paddle_ops::cpu
