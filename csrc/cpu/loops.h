// With lanes.h, the only CPU code that is compiled once per formula: loops over one block.
// Everything about layouts, indices and threads is settled before they run.
#pragma once

#include <tuple>
#include <utility>

#include "core/formula.h"
#include "cpu/patch.h"

namespace paddle_ops::cpu {

constexpr int64_t kShortRow = 32;  // below this, a general vector loop is mostly overhead

// A formula with its type erased. `run` takes one patch for each of its operands.
struct Loop {
  void (*run)(const void* formula, const Patch* patches, int64_t rows, int64_t cols);
  const void* formula;
  int written;
  bool takes_weights;  // if so, a constant row of the last operand is one value, given long rows
  bool takes_short_rows = false;

  void operator()(const Patch* patches, int64_t rows, int64_t cols) const {
    run(formula, patches, rows, cols);
  }
};

template <class T>
std::remove_reference_t<T>* as(char* address) {
  return reinterpret_cast<std::remove_reference_t<T>*>(address);
}

// The commonest messages get loops of their own over short rows, where staging would cost as much.
template <class Term>
concept CommonMessage = requires { Term::kHasWeights; } && std::is_floating_point_v<ResultOf<Term>>;

template <class F>
constexpr bool stores_common_message = false;
template <class T, CommonMessage Term>
constexpr bool stores_common_message<Store<T, Term>> = true;

template <class F>
constexpr bool has_weights = requires { F::kHasWeights; } || stores_common_message<F>;

template <class F, class = ParametersOf<F>,
          class = std::make_index_sequence<ParametersOf<F>::kCount - 1>>
struct Loops;

// `First` is the operand that may be indexed or reduced into; the others are `Rest`.
template <class F, class First, class... Rest, size_t... I>
struct Loops<F, Parameters<First&, Rest...>, std::index_sequence<I...>> {
  using Element = std::remove_reference_t<std::tuple_element_t<0, std::tuple<Rest...>>>;

  // Loops for short rows and scattered ids are most of the build's time, so formulas on several
  // operands get them only in float32 and float64, and the slowest accumulators never do.
  static constexpr bool kTuned = (std::is_floating_point_v<Element> || sizeof...(Rest) == 1) &&
                                 !is_unbounded<First> && !std::is_same_v<First, int128_t>;

  INLINE static void along_row(const F& f, int64_t cols, First* first,
                               std::remove_reference_t<Rest>*... rest) {
    INDEPENDENT
    for (int64_t c = 0; c < cols; ++c) f(first[c], rest[c]...);
  }

  // The same for a length that the compiler knows.
  template <int kCols, class G, class... T>
  INLINE static void along_fixed(const G& g, First* first, T*... rest) {
    // Unrolled in full, this would reach the vectoriser as separate scalar statements.
    INDEPENDENT
#pragma GCC unroll 1
    for (int c = 0; c < kCols; ++c) g(first[c], rest[c]...);
  }

  // Every patch has contiguous rows, or kRepeats copies of one value.
  [[gnu::noinline]] static void by_rows(const void* formula, const Patch* patches, int64_t rows,
                                        int64_t cols) {
    const F f = *static_cast<const F*>(formula);
    const Patch first = patches[0], rest[] = {patches[I + 1]...};
    if constexpr (has_weights<F>) {
      if (rest[0].col_stride && !rest[1].col_stride) return by_weights(f, patches, rows, cols);
    }
    const int64_t step = (... && rest[I].col_stride) ? cols : kRepeats;
    for (int64_t r = 0; r < rows; ++r) {
      first.prefetch_after(r, rows, cols * sizeof(First));
      (rest[I].prefetch_after(r, rows, cols * sizeof(Rest)), ...);
      for (int64_t c = 0; c < cols; c += step) {
        along_row(f, std::min(step, cols - c), as<First>(first.row(r)) + c,
                  as<Rest>(rest[I].row(r) + c * rest[I].col_stride)...);
      }
    }
  }

  // The same where the second of two inputs has one value for each row, which stays in a register.
  static void by_weights(const F f, const Patch* patches, int64_t rows, int64_t cols) {
    const Patch results = patches[0], inputs = patches[1], weights = patches[2];
    for (int64_t r = 0; r < rows; ++r) {
      results.prefetch_after(r, rows, cols * sizeof(First));
      inputs.prefetch_after(r, rows, cols * sizeof(Element));
      First* const out = as<First>(results.row(r));
      const Element *x = as<Element>(inputs.row(r)), weight = *as<Element>(weights.row(r));
      INDEPENDENT
      for (int64_t c = 0; c < cols; ++c) f(out[c], x[c], weight);
    }
  }

  // Short rows, in loops of fixed widths from kCols down, starting at column `c`.
  template <int kCols>
  static void by_fixed_widths(const F f, const RowStarts* starts, int64_t rows, int64_t cols,
                              int64_t c) {
    const auto fetch = [](const char* row, int64_t bytes) {
      __builtin_prefetch(row);
      if (kCols >= 8) __builtin_prefetch(row + bytes - 1);
    };
    for (; cols - c >= kCols; c += kCols) {
      for (int64_t r = 0; r < rows; ++r) {
        if (c == 0) {
          fetch(starts[0].at[r + RowStarts::kAhead], cols * sizeof(First));
          (fetch(starts[I + 1].at[r + RowStarts::kAhead], cols * sizeof(Rest)), ...);
        }
        First* const cells = as<First>(starts[0].at[r]) + c;
        if constexpr (kCols == 3) {
          [&](auto*... rest) {
            for (int k = 0; k < 3; ++k) f(cells[k], rest[k]...);
          }(as<Rest>(starts[I + 1].at[r]) + c...);
        } else {
          along_fixed<kCols>(f, cells, as<Rest>(starts[I + 1].at[r]) + c...);
        }
      }
    }
    if constexpr (kCols > 1) {
      if (c < cols) by_fixed_widths<kCols == 4 ? 3 : kCols / 2>(f, starts, rows, cols, c);
    }
  }

  // As `by_rows`, but quick on short rows too.
  static void by_any_rows(const void* formula, const Patch* patches, int64_t rows, int64_t cols) {
    if (!kTuned || cols >= kShortRow) return by_rows(formula, patches, rows, cols);
    if constexpr (kTuned) {
      RowStarts starts[1 + sizeof...(Rest)];
      for (int64_t r = 0; r < rows; r += RowStarts::kRows) {
        for (size_t k = 0; k < std::size(starts); ++k) starts[k].find(patches[k], r, rows);
        by_fixed_widths<16>(*static_cast<const F*>(formula), starts,
                            std::min(RowStarts::kRows, rows - r), cols, 0);
      }
    }
  }

  // The first patch is seen through ids. If it is scattered, the rest are plain with any strides.
  static void indexed(const void* formula, const Patch* patches, int64_t rows, int64_t cols) {
    const F f = *static_cast<const F*>(formula);
    if (patches[0].scattered) {
      visit_scattered<kTuned>(f, rows, cols, Typed<First>{patches[0]},
                              Typed<std::remove_reference_t<Rest>>{patches[I + 1]}...);
      return;
    }
    by_any_rows(formula, patches, rows, cols);
  }
};

template <class F>
Loop loop_of(const F& formula, decltype(Loop::run) run = Loops<F>::by_rows) {
  return {run, &formula, ParametersOf<F>::kWritten, has_weights<F>};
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
