// Dot products of short runs, such as the heads of attention, in rows that ids may pick.
#pragma once

#include <cstring>

#include "cpu/loops.h"

namespace paddle_ops::cpu {

// `patches` are the result and two operands, whose rows hold `runs` runs of `length` each.
using Dots = void (*)(const Patch* patches, int64_t rows, int64_t runs, int64_t length,
                      bool prefetches);

template <class T>
void dots(const Patch* patches, int64_t rows, int64_t runs, int64_t length, bool prefetches) {
  constexpr int kLanes = 32 / sizeof(T);  // at every SIMD level, for the same bits
  using Lanes [[gnu::vector_size(32)]] = T;
  using HalfLanes [[gnu::vector_size(16)]] = T;
  const Patch out = patches[0], x = patches[1], y = patches[2];
  const int64_t bytes = runs * length * sizeof(T), whole = length / kLanes * kLanes;
  for (int64_t r = 0; r < rows; ++r) {
    if (prefetches) x.prefetch_after(r, rows, bytes), y.prefetch_after(r, rows, bytes);
    const T *a = as<T>(x.row(r)), *b = as<T>(y.row(r));
    T* const sums = as<T>(out.row(r));
    for (int64_t run = 0; run < runs; ++run, a += length, b += length) {
      T sum = -0.0;
      if (whole) {
        Lanes lanes = -Lanes{}, u, v;
        for (int64_t c = 0; c < whole; c += kLanes) {
          std::memcpy(&u, a + c, sizeof(u));
          std::memcpy(&v, b + c, sizeof(v));
          lanes += u * v;
        }
        if constexpr (kLanes == 8) {
          HalfLanes half = __builtin_shufflevector(lanes, lanes, 0, 1, 2, 3) +
                           __builtin_shufflevector(lanes, lanes, 4, 5, 6, 7);
          half += __builtin_shufflevector(half, half, 2, 3, 2, 3);
          sum = half[0] + half[1];
        } else {
          sum = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
        }
      }
#pragma GCC unroll 7
      for (int c = 0; c < kLanes - 1; ++c) {
        if (whole + c >= length) break;
        sum += a[whole + c] * b[whole + c];
      }
      sums[run] = sum;
    }
  }
}

}  // namespace paddle_ops::cpu
