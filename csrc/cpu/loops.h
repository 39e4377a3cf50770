// The only CPU code that is compiled once per formula: loops over one block. Everything about
// layouts, indices and threads is settled before they run.
#pragma once

#include <utility>

#include "core/formula.h"
#include "cpu/patch.h"

namespace paddle_ops::cpu {

// A formula with its type erased. `run` takes one patch for each of its operands.
struct Loop {
  void (*run)(const void* formula, const Patch* patches, int64_t rows, int64_t cols);
  const void* formula;
  int written;

  void operator()(const Patch* patches, int64_t rows, int64_t cols) const {
    run(formula, patches, rows, cols);
  }
};

template <class F, class = ParametersOf<F>,
          class = std::make_index_sequence<ParametersOf<F>::kCount - 1>>
struct Loops;

// `First` is the operand that may be indexed or reduced into; the others are `Rest`.
template <class F, class First, class... Rest, size_t... I>
struct Loops<F, Parameters<First&, Rest...>, std::index_sequence<I...>> {
  template <class T>
  static std::remove_reference_t<T>* as(char* address) {
    return reinterpret_cast<std::remove_reference_t<T>*>(address);
  }

  __attribute__((always_inline)) static void along_row(const F& f, int64_t cols, First* first,
                                                       std::remove_reference_t<Rest>*... rest) {
    INDEPENDENT
    for (int64_t c = 0; c < cols; ++c) f(first[c], rest[c]...);
  }

  // Every patch has contiguous rows.
  static void by_rows(const void* formula, const Patch* patches, int64_t rows, int64_t cols) {
    const F f = *static_cast<const F*>(formula);
    const Patch first = patches[0], rest[] = {patches[I + 1]...};
    for (int64_t r = 0; r < rows; ++r) {
      first.prefetch_after(r, rows, cols * sizeof(First));
      (rest[I].prefetch_after(r, rows, cols * sizeof(Rest)), ...);
      along_row(f, cols, as<First>(first.row(r)), as<Rest>(rest[I].row(r))...);
    }
  }

  // The first patch is scattered; the rest have any strides, but no ids.
  static void by_elements(const void* formula, const Patch* patches, int64_t rows, int64_t cols) {
    const F f = *static_cast<const F*>(formula);
    const Patch first = patches[0], rest[] = {patches[I + 1]...};
    for (int64_t r = 0; r < rows; ++r) {
      char* cells = first.data + r * first.row_stride;
      const int64_t* ids = first.ids + r * cols;
#pragma GCC unroll 4
      for (int64_t c = 0; c < cols; ++c) {
        f(*as<First>(cells + c * first.col_stride + ids[c] * first.jump),
          *as<Rest>(rest[I].data + r * rest[I].row_stride + c * rest[I].col_stride)...);
      }
    }
  }

  static void indexed(const void* formula, const Patch* patches, int64_t rows, int64_t cols) {
    (patches[0].scattered ? by_elements : by_rows)(formula, patches, rows, cols);
  }

  // F is a Fold over combiner C; each contiguous row goes into one accumulator. The number of
  // lanes is the same at every SIMD level, and with it the order of the arithmetic.
  template <class C>
  static void into_one(const void* formula, const Patch* patches, int64_t rows, int64_t cols) {
    constexpr int kLanes = 128 / sizeof(First);
    const F f = *static_cast<const F*>(formula);
    const Patch first = patches[0], rest[] = {patches[I + 1]...};
    for (int64_t r = 0; r < rows; ++r) {
      First lanes[kLanes];
      for (First& lane : lanes) lane = C::identity();
      int64_t c = 0;
      for (; c + kLanes <= cols; c += kLanes) {
        across<kLanes>(f, lanes, as<Rest>(rest[I].row(r)) + c...);
      }
      along_row(f, cols - c, lanes, as<Rest>(rest[I].row(r)) + c...);
      First& acc = *as<First>(first.row(r));
      acc = C::combine(acc, join<C, kLanes / 2>(lanes));
    }
  }

  template <int kLanes, class G, class... T>
  __attribute__((always_inline)) static void across(const G& g, First* lanes, T*... x) {
    // Unrolled in full, this would reach the vectoriser as separate scalar reductions.
    INDEPENDENT
#pragma GCC unroll 1
    for (int l = 0; l < kLanes; ++l) g(lanes[l], x[l]...);
  }

  template <class C, int kHalf>
  __attribute__((always_inline)) static First join(First* lanes) {
    if constexpr (kHalf == 0) {
      return lanes[0];
    } else {
      across<kHalf>(Fold<C, Itself<First>>{}, lanes, lanes + kHalf);
      return join<C, kHalf / 2>(lanes);
    }
  }
};

template <class F>
Loop loop_of(const F& formula, decltype(Loop::run) run = Loops<F>::by_rows) {
  return {run, &formula, ParametersOf<F>::kWritten};
}

// A combiner with its type erased.
struct Combiner {
  const void* identity;
  int64_t width;
  Loop merge;  // (out, a, b)

  void reset(char* acc, int64_t count) const {
    copy_patch({acc, 0, width}, {static_cast<char*>(const_cast<void*>(identity)), 0, 0}, 1, count,
               width);
  }
};

template <class C>
Combiner combiner_of() {
  static const typename C::Acc identity = C::identity();
  static constexpr Combine<C> merge{};
  return {&identity, sizeof(identity), loop_of(merge)};
}

}  // namespace paddle_ops::cpu
