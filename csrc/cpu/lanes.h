// The loops of a reduction. A row that folds into one accumulator goes there by way of lanes, whose
// number is the same at every SIMD level, and with it the order of the arithmetic.
#pragma once

#include <bit>
#include <cstring>

#include "cpu/flags.h"
#include "cpu/loops.h"

namespace paddle_ops::cpu {

// Joins each of `count` pairs of neighbouring runs in place. A run is 1 or kStep long. Single
// elements go 16 bytes at a time, since shuffles across wider vectors are slow.
template <class C, int kRun, int kStep, class Acc>
INLINE void join_pairs(Acc* parts, int64_t count) {
  const auto joined = [](const Acc* from, int i) {
    const int first = kRun == 1 ? 2 * i : i;
    return C::combine(from[first], from[first + kRun]);
  };
  int64_t start = 0;
  for (; start + kStep <= count * kRun; start += kStep) {
    Acc step[kStep];
#pragma GCC unroll 1
    for (int i = 0; i < kStep; ++i) step[i] = joined(parts + 2 * start, i);
    std::memcpy(parts + start, step, sizeof(step));
  }
  for (; start < count * kRun; ++start) parts[start] = joined(parts + 2 * start, 0);
}

// Folds each row of `parts`, whose length is a power of two, into its cell. Each pass halves all
// the rows.
template <class C, class Acc>
[[gnu::noinline]] void join_lanes(Patch cells, Acc* parts, int64_t rows, int64_t lanes) {
  constexpr int kStep = std::max<int>(16 / sizeof(Acc), 1);
  for (; lanes > 2 * kStep; lanes /= 2) {
    join_pairs<C, 2 * kStep, 2 * kStep>(parts, rows * lanes / 4 / kStep);
  }
  for (; lanes > kStep; lanes /= 2) join_pairs<C, kStep, kStep>(parts, rows);
  for (; lanes > 1; lanes /= 2) join_pairs<C, 1, kStep>(parts, rows * lanes / 2);
  Acc* const acc = reinterpret_cast<Acc*>(cells.data);
  if (cells.row_stride) {
    for (int64_t r = 0; r < rows; ++r) acc[r] = C::combine(acc[r], parts[r]);
  } else {
    for (int64_t r = 0; r < rows; ++r) *acc = C::combine(*acc, parts[r]);
  }
}

template <class C, class Term, class = ParametersOf<Term>,
          class = std::make_index_sequence<ParametersOf<Term>::kCount>>
struct Folds;

template <class C, class Term, class... Rest, size_t... I>
struct Folds<C, Term, Parameters<Rest...>, std::index_sequence<I...>> {
  using Acc = typename C::Acc;
  using F = Fold<C, Term>;
  using Base = Loops<F>;
  using Narrow = Add<float>;
  static constexpr bool kHasRuns = std::is_same_v<C, AddNarrow>;
  static constexpr int kNarrowest = std::min({sizeof(Acc), sizeof(Rest)...});
  // A row ends in about one vector of lanes. A long one starts in enough to hide their latency.
  static constexpr int kFewestLanes = 8;
  static constexpr int kLanes = std::max(kFewestLanes, 32 / kNarrowest);
  static constexpr int kManyLanes = std::max(kLanes, sizeof(Acc) <= 2   ? 64
                                                     : sizeof(Acc) <= 8 ? 32
                                                                        : 8);
  static constexpr int64_t kParts = 1024;  // lanes that are joined at a time

  // Folds each row into one accumulator.
  static void into_one(const void* formula, const Patch* patches, int64_t rows, int64_t cols) {
    alignas(64) Acc parts[kParts];
    const int64_t lanes = std::min<int64_t>(kLanes, std::bit_ceil(uint64_t(cols)));
    for (int64_t start = 0; start < rows; start += kParts / lanes) {
      const int64_t count = std::min(kParts / lanes, rows - start);
      const Patch batch[] = {
          {reinterpret_cast<char*>(parts), lanes * int64_t(sizeof(Acc)), sizeof(Acc)},
          patches[I + 1].from_row(start)...};
      int64_t left = lanes;
      if (cols < kFewestLanes && cols != lanes) {
        one_by_one(*static_cast<const F*>(formula), parts, batch, count, cols);
        left = 1;
      } else if (cols < kLanes) {
        std::fill_n(parts, count * lanes, C::identity());
        const bool flat =
            cols == lanes && (... && batch[I + 1].is_dense(count, cols, sizeof(Rest)));
        Base::by_rows(formula, batch, flat ? 1 : count, flat ? count * cols : cols);
      } else if (into_narrow_lanes(parts, batch, count, cols)) {
        left = kLanes / 2;
      } else {
        into_lanes(*static_cast<const F*>(formula), parts, batch, count, cols);
      }
      join_lanes<C>(patches[0].from_row(start), parts, count, left);
    }
  }

  // Folds each column into one accumulator.
  static void into_row(const void* formula, const Patch* patches, int64_t rows, int64_t cols) {
    if constexpr (kHasRuns) {
      constexpr int64_t kMostCols = 2048;
      for (int64_t start = 0; start < rows; start += kShortSum) {
        const int64_t count = std::min(kShortSum, rows - start);
        alignas(64) float run[kMostCols];
        Patch batch[] = {{reinterpret_cast<char*>(run), 0, 4}, patches[I + 1].from_row(start)...};
        const auto narrowly = [&] {
          std::fill_n(run, cols, Narrow::identity());
          Folds<Narrow, Term>::into_row(formula, batch, count, cols);
        };
        if (cols <= kMostCols && count >= 8 && stays_in_float32(narrowly)) {
          Acc* const acc = as<Acc>(patches[0].data);
          for (int64_t c = 0; c < cols; ++c) acc[c] = C::combine(acc[c], run[c]);
        } else {
          batch[0] = patches[0];
          Base::by_rows(formula, batch, count, cols);
        }
      }
    } else {
      const int64_t done = four_at_a_time(*static_cast<const F*>(formula), patches, rows, cols);
      const Patch rest[] = {patches[0], patches[I + 1].from_row(done)...};
      Base::by_rows(formula, rest, rows - done, cols);
    }
  }

  // Folds each row, of at least kLanes, into that many accumulators.
  [[gnu::noinline]] static void into_lanes(const F f, Acc* parts, const Patch* patches,
                                           int64_t rows, int64_t cols) {
    const Patch rest[] = {patches[I + 1]...};
    // The last step ends with the row, and skips what the others have seen.
    using Flag = std::conditional_t<kNarrowest == 1, uint8_t,
                                    std::conditional_t<kNarrowest == 2, uint16_t, uint32_t>>;
    Flag is_new[kLanes];  // a narrower type would halve the vectors
    const int64_t whole = (cols - 1) / kLanes * kLanes;
    for (int l = 0; l < kLanes; ++l) is_new[l] = l >= int(whole + kLanes - cols);
    const auto last_step = [f](Acc& part, Acc lane, Flag is_new, Rest... x) {
      part = C::combine(lane, either(is_new, cast<Acc>(f.term(x...)), C::identity()));
    };
    for (int64_t r = 0; r < rows; ++r) {
      (rest[I].prefetch_after(r, rows, cols * sizeof(Rest)), ...);
      char* const starts[] = {rest[I].row(r)...};
      Acc lanes[kLanes];
      for (Acc& lane : lanes) lane = C::identity();
      int64_t c = whole >= 4 * kManyLanes ? start_long_row(f, lanes, starts, rest, whole) : 0;
      for (; c < whole; c += kLanes) {
        Base::template along_fixed<kLanes>(f, lanes,
                                           as<Rest>(starts[I] + c * rest[I].col_stride)...);
      }
      Base::template along_fixed<kLanes>(
          last_step, parts + r * kLanes, lanes, is_new,
          as<Rest>(starts[I] + (cols - kLanes) * rest[I].col_stride)...);
    }
  }

 private:
  // Folds each row, too short for lanes to pay, into one accumulator.
  static void one_by_one(const F f, Acc* parts, const Patch* patches, int64_t rows, int64_t cols) {
    const Patch rest[] = {patches[I + 1]...};
    for (int64_t r = 0; r < rows; ++r) {
      Acc total = C::identity();
#pragma GCC unroll 7
      for (int c = 0; c < kFewestLanes - 1; ++c) {
        if (c < cols) f(total, as<Rest>(rest[I].row(r))[c]...);
      }
      parts[r] = total;
    }
  }

  // Folds a row's whole steps of kManyLanes into `lanes`, and returns the columns that they cover.
  INLINE static int64_t start_long_row(const F& f, Acc* lanes, char* const* starts,
                                       const Patch* rest, int64_t cols) {
    const int64_t end = cols / kManyLanes * kManyLanes;
    if constexpr (sizeof(Acc) == 1 && sizeof...(Rest) == 1) {
      // GCC keeps lanes of bytes in memory. Their order cannot show, so it may choose its own.
      if (!rest[0].col_stride) return 0;
      Acc total = C::identity();
      for (int64_t c = 0; c < end; ++c) f(total, as<Rest>(starts[I])[c]...);
      lanes[0] = total;
    } else {
      Acc many[kManyLanes];
      for (Acc& lane : many) lane = C::identity();
      // Each vector of lanes gets a loop of its own, so that it can stay in a register.
      constexpr int kStep = std::min(kManyLanes, 64 / kNarrowest);
      for (int64_t c = 0; c < end; c += kManyLanes) {
#pragma GCC unroll 8
        for (int l = 0; l < kManyLanes; l += kStep) {
          Base::template along_fixed<kStep>(f, many + l,
                                            as<Rest>(starts[I] + c * rest[I].col_stride) + l...);
        }
      }
#pragma GCC unroll 8
      for (int l = 0; l < kManyLanes; l += kLanes) {
        Base::template along_fixed<kLanes>(Fold<C, Itself<Acc>>{}, lanes, many + l);
      }
    }
    return end;
  }

  // Folds rows in order, but loads and stores the accumulators only once for four. Returns how many
  // it did.
  [[gnu::noinline]] static int64_t four_at_a_time(const F f, const Patch* patches, int64_t rows,
                                                  int64_t cols) {
    int64_t r = 0;
    if constexpr (sizeof...(Rest) == 1 && sizeof(Acc) <= 8) {
      using T = typename Base::Element;
      Acc* const acc = as<Acc>(patches[0].data);
      const Patch x = patches[1];
      for (; r + 4 <= rows && x.is_plain() && x.col_stride; r += 4) {
        const T *a = as<T>(x.row(r)), *b = as<T>(x.row(r + 1));
        const T *c = as<T>(x.row(r + 2)), *d = as<T>(x.row(r + 3));
        INDEPENDENT
        for (int64_t k = 0; k < cols; ++k) {
          Acc cell = acc[k];
          f(cell, a[k]), f(cell, b[k]), f(cell, c[k]), f(cell, d[k]);
          acc[k] = cell;
        }
      }
    }
    return r;
  }

  template <class Run>
  static bool stays_in_float32(const Run& run) {
    static_assert(std::is_empty_v<Term>, "both folds are given the same formula");
    return !(flags_raised_by(run) & FE_OVERFLOW);
  }

  // `into_lanes` in float32, which is twice as fast, and then into half as many of float64. Returns
  // whether that was possible.
  static bool into_narrow_lanes(Acc* parts, const Patch* patches, int64_t rows, int64_t cols) {
    if constexpr (kHasRuns) {
      using Runs = Folds<Narrow, Term>;
      static_assert(Runs::kLanes == kLanes);
      alignas(64) float lanes[kParts];
      if (!stays_in_float32([&] { Runs::into_lanes({}, lanes, patches, rows, cols); }))
        return false;
      for (int64_t r = 0; r < rows; ++r) {
        Base::template along_fixed<kLanes / 2>(
            [](Acc& part, float a, float b) { part = C::combine(a, b); }, parts + r * kLanes / 2,
            lanes + r * kLanes, lanes + r * kLanes + kLanes / 2);
      }
    }
    return kHasRuns;
  }
};

}  // namespace paddle_ops::cpu
