#include "cpu/patch.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/scalars.h"

namespace paddle_ops::cpu {
namespace {

// Rows of at least kMove bytes, as moves of that fixed size; the last may overlap the one before.
template <int64_t kMove>
void copy_rows_by(Patch to, Patch from, int64_t rows, int64_t bytes) {
  for (int64_t r = 0; r < rows; ++r) {
    from.prefetch_after(r, rows, kMove < 64 ? kMove : bytes);
    char* out = to.row(r);
    const char* in = from.row(r);
    if constexpr (kMove == 64) {
      for (int64_t b = 0; b < bytes - kMove; b += kMove) std::memcpy(out + b, in + b, kMove);
    } else {
      if (bytes > kMove) std::memcpy(out, in, kMove);
    }
    std::memcpy(out + bytes - kMove, in + bytes - kMove, kMove);
  }
}

// The same for short rows, where one side has ids and the other is dense. So short a loop keeps
// many reads in flight without a prefetch.
template <int64_t kMove, bool kGathers, bool kOneMove>
void copy_by_ids(Patch picked, char* dense, int64_t rows, int64_t bytes) {
#pragma GCC unroll 4
  for (int64_t r = 0; r < rows; ++r) {
    char *const a = picked.data + picked.ids[r] * picked.jump, *const b = dense + r * bytes;
    char *const out = kGathers ? b : a, *const in = kGathers ? a : b;
    std::memcpy(out, in, kMove);
    if (!kOneMove) std::memcpy(out + bytes - kMove, in + bytes - kMove, kMove);
  }
}

template <int64_t kMove = 64>
void copy_rows(Patch to, Patch from, int64_t rows, int64_t bytes) {
  if (bytes >= 4096) {
    // The C library can write long runs without reading them into the cache first.
    for (int64_t r = 0; r < rows; ++r) std::memcpy(to.row(r), from.row(r), bytes);
    return;
  }
  if (bytes >= kMove && bytes <= 32) {
    const auto goes = [=](Patch a, Patch b) {
      return a.ids && !a.row_stride && !b.ids && b.row_stride == bytes;
    };
    const bool one = bytes == kMove;
    if (goes(from, to))
      return (one ? copy_by_ids<kMove, true, true> : copy_by_ids<kMove, true, false>)(from, to.data,
                                                                                      rows, bytes);
    if (goes(to, from))
      return (one ? copy_by_ids<kMove, false, true>
                  : copy_by_ids<kMove, false, false>)(to, from.data, rows, bytes);
  }
  if (bytes >= kMove) return copy_rows_by<kMove>(to, from, rows, bytes);
  if constexpr (kMove > 1) copy_rows<kMove / 2>(to, from, rows, bytes);
}

template <int kStep, class T>
void copy_stepped(T* out, const T* in, int64_t count) {
  INDEPENDENT
  for (int64_t i = 0; i < count; ++i) out[i] = in[i * kStep];
}

template <class T>
void copy_line(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t count) {
  if (to_stride == sizeof(T)) {
    T* out = reinterpret_cast<T*>(to);
    const T* in = reinterpret_cast<const T*>(from);
    // Steps known to the compiler become vector shuffles.
    switch (from_stride) {
      case 0:
        return void(std::fill_n(out, count, T(*in)));
      case 2 * sizeof(T):
        return copy_stepped<2>(out, in, count);
      case 3 * sizeof(T):
        return copy_stepped<3>(out, in, count);
      case 4 * sizeof(T):
        return copy_stepped<4>(out, in, count);
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride, from + i * from_stride, sizeof(T));
  }
}

// Rows of one value each, as stores of a fixed size; the last may overlap the one before.
template <class T, int kStep = 32 / sizeof(T)>
void fill_rows(Patch to, Patch from, int64_t rows, int64_t cols) {
  if constexpr (kStep > 1) {
    if (cols < kStep) return fill_rows<T, kStep / 2>(to, from, rows, cols);
  }
  for (int64_t r = 0; r < rows; ++r) {
    from.prefetch_after(r, rows, 1);
    const T value = *reinterpret_cast<const T*>(from.row(r));
    T* const out = reinterpret_cast<T*>(to.row(r));
    const auto fill = [&](T* start) {
#pragma GCC unroll 1
      for (int k = 0; k < kStep; ++k) start[k] = value;
    };
    for (int64_t c = 0; c < cols - kStep; c += kStep) fill(out + c);
    fill(out + cols - kStep);
  }
}

// Transposes squares of one vector's width, by interleaving their lines again and again.
template <class T, size_t... I>
void transpose_square(char* to, int64_t to_stride, const char* from, int64_t from_stride,
                      std::index_sequence<I...>) {
  constexpr int kSide = sizeof...(I), kHalf = kSide / 2;
  using Line [[gnu::vector_size(kSide * sizeof(T))]] = T;
  Line lines[kSide], next[kSide];
  (std::memcpy(lines + I, from + I * from_stride, sizeof(Line)), ...);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      const Line a = lines[i], b = lines[i + kHalf];
      next[2 * i] = __builtin_shufflevector(a, b, (I / 2 + I % 2 * kSide)...);
      next[2 * i + 1] = __builtin_shufflevector(a, b, (kHalf + I / 2 + I % 2 * kSide)...);
    }
    ((lines[I] = next[I]), ...);
  }
  (std::memcpy(to + I * to_stride, lines + I, sizeof(Line)), ...);
}

template <class T>
constexpr int64_t kSquare = 16 / sizeof(T);

// `to` has contiguous rows and `from` contiguous columns. Squares at the edges overlap the others.
template <class T>
void transpose(Patch to, Patch from, int64_t rows, int64_t cols) {
  constexpr int64_t kSide = kSquare<T>;
  for (int64_t col = 0; col < cols; col += kSide) {
    const int64_t c = std::min(col, cols - kSide);
    for (int64_t k = 0; k < kSide; ++k) {
      prefetch(from.data + (c + k + 16) * from.col_stride,
               std::min<int64_t>(rows * sizeof(T), 512));
    }
    for (int64_t row = 0; row < rows; row += kSide) {
      const int64_t r = std::min(row, rows - kSide);
      transpose_square<T>(to.data + r * to.row_stride + c * sizeof(T), to.row_stride,
                          from.data + c * from.col_stride + r * sizeof(T), from.col_stride,
                          std::make_index_sequence<kSide>());
    }
  }
}

template <class T>
void copy_elements(Patch to, Patch from, int64_t rows, int64_t cols) {
  if (from.scattered) {
    return visit_scattered<true>([](T in, T& out) { out = in; }, rows, cols, Typed<T>{from},
                                 Typed<T>{to});
  }
  const auto is_one_line = [&](Patch p) { return !p.ids && p.row_stride == cols * p.col_stride; };
  if (is_one_line(to) && is_one_line(from)) {
    return copy_line<T>(to.data, to.col_stride, from.data, from.col_stride, rows * cols);
  }
  if (from.col_stride == 0 && to.col_stride == sizeof(T)) return fill_rows<T>(to, from, rows, cols);
  if constexpr (sizeof(T) <= 8) {
    if (!to.ids && !from.ids && to.col_stride == sizeof(T) && from.row_stride == sizeof(T) &&
        from.col_stride > 4 * int64_t(sizeof(T)) && std::min(rows, cols) >= kSquare<T>) {
      return transpose<T>(to, from, rows, cols);
    }
  }
  // Go down the columns where rows are too short for a loop, or where that reads in order.
  const bool transposed = from.row_stride && std::abs(from.row_stride) < std::abs(from.col_stride);
  const bool down = (cols < 8 && rows > cols) || (transposed && rows >= 16);
  if (down && !to.ids && !from.ids) {
    for (int64_t c = 0; c < cols; ++c) {
      copy_line<T>(to.data + c * to.col_stride, to.row_stride, from.data + c * from.col_stride,
                   from.row_stride, rows);
    }
  } else {
    for (int64_t r = 0; r < rows; ++r) {
      from.prefetch_after(r, rows, 1);
      copy_line<T>(to.row(r), to.col_stride, from.row(r), from.col_stride, cols);
    }
  }
}

}  // namespace

void RowStarts::find(const Patch& patch, int64_t first, int64_t rows) {
  const Patch rest = patch.from_row(first);
  const int64_t count = std::min(rows - first, kRows + kAhead);
  for (int64_t r = 0; r < count; ++r) at[r] = rest.row(r);
  std::fill(at + count, at + std::min(count, kRows) + kAhead, rest.data);
}

void copy_patch(Patch to, Patch from, int64_t rows, int64_t cols, int64_t width) {
  if (to.is_dense(rows, cols, width) && from.is_dense(rows, cols, width)) {
    return void(std::memcpy(to.data, from.data, rows * cols * width));
  }
  if (!from.scattered && (cols == 1 || (to.col_stride == width && from.col_stride == width))) {
    return copy_rows(to, from, rows, cols * width);
  }
  dispatch_width(width, [&]<class T>() { copy_elements<T>(to, from, rows, cols); });
}

}  // namespace paddle_ops::cpu
