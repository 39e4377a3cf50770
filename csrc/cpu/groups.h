// The loops over sorted groups that are compiled once per formula. A few columns of a group's cell
// stay in registers while its members go by.
#pragma once

#include "cpu/loops.h"

namespace paddle_ops::cpu {

constexpr int64_t kAhead = 16;  // members; the ids of a block can be read this far past its end

constexpr int kWholeRow = 0, kHeadWidths[] = {8, 16, 32};

// Some groups side by side. Each operand has contiguous rows, and `ids` that say where they are.
struct GroupBlock {
  Patch cells;
  const int64_t* ends;  // of each group's members
  int64_t groups, cols;
  const Patch* members;
  const void* if_empty;  // see accumulate_groups
  bool resumes;          // whether the first group began in an earlier block
};

template <class C, class Term, class = ParametersOf<Term>,
          class = std::make_index_sequence<ParametersOf<Term>::kCount>>
struct GroupFolds;

template <class C, class Term, class... T, size_t... I>
struct GroupFolds<C, Term, Parameters<T...>, std::index_sequence<I...>> {
  using Acc = typename C::Acc;
  using F = Fold<C, Term>;

  // Each value of the last operand serves kServes columns: 1, a head of them, or kWholeRow.
  template <int kServes>
  static void run(const void* formula, const GroupBlock& block) {
    from_column<kServes, std::min<int>(256 / sizeof(Acc), 64)>(*static_cast<const F*>(formula),
                                                               block, 0);
  }

 private:
  // Only floats are common enough to get a loop for every power of two, and for points in space.
  static constexpr int narrower(int cols) {
    if (!std::is_floating_point_v<Acc>) return std::max(cols / 4, 1);
    return cols == 4 ? 3 : cols == 3 ? 2 : cols / 2;
  }

  template <int kServes, int kCols>
  static void from_column(const F& f, const GroupBlock& block, int64_t c) {
    for (; block.cols - c >= kCols; c += kCols) columns<kServes, kCols>(f, block, c);
    if constexpr (kCols > std::max(kServes, 1)) {
      if (c < block.cols) from_column<kServes, narrower(kCols)>(f, block, c);
    }
  }

  // Calls g(start, c) for each column start + c, in loops of one vector each, which can stay in a
  // register.
  template <int kServes, int kCols, class G>
  INLINE static void each_column(const G& g) {
    constexpr int kStep = std::min<int>(
        {kCols, 64 / std::min({sizeof(Acc), sizeof(T)...}), kServes > 1 ? kServes : kCols});
#pragma GCC unroll 8
    for (int start = 0; start < kCols; start += kStep) {
      if constexpr (kCols < 4) {
        for (int c = 0; c < kCols; ++c) g(0, c);
      } else {
        INDEPENDENT
#pragma GCC unroll 1
        for (int c = 0; c < kStep; ++c) g(start, c);
      }
    }
  }

  // Where operand `i` has the element for column start + c.
  template <int kServes>
  INLINE static constexpr int64_t place(size_t i, int64_t start, int c = 0) {
    if (kServes == 1 || i + 1 < sizeof...(T)) return start + c;
    return kServes == kWholeRow ? 0 : start / std::max(kServes, 1);
  }

  template <int kServes, int kCols>
  [[gnu::noinline]] static void columns(const F f, const GroupBlock& block_, int64_t first) {
    const GroupBlock block = block_;
    const Patch members[] = {block.members[I]...};
    const char* const starts[] = {members[I].data + place<kServes>(I, first) * sizeof(T)...};
    const auto row = [&](size_t i, int64_t m) {
      return starts[i] + members[i].ids[m] * members[i].jump;
    };
    for (int64_t g = 0, m = 0; g < block.groups; ++g) {
      const int64_t end = block.ends[g];
      Acc* const cell = as<Acc>(block.cells.data + g * block.cells.row_stride) + first;
      Acc acc[kCols];
      if (block.if_empty && (g || !block.resumes)) {
        const Acc value = either(m == end, *static_cast<const Acc*>(block.if_empty), C::identity());
        each_column<kServes, kCols>([&](int start, int c) { acc[start + c] = value; });
      } else {
        each_column<kServes, kCols>([&](int start, int c) { acc[start + c] = cell[start + c]; });
      }
      for (; m < end; ++m) {
        (prefetch(row(I, m + kAhead), std::max<int64_t>(place<kServes>(I, kCols) * sizeof(T), 1)),
         ...);
        const char* const rows[] = {row(I, m)...};
        each_column<kServes, kCols>([&](int start, int c) {
          f(acc[start + c], reinterpret_cast<const T*>(rows[I])[place<kServes>(I, start, c)]...);
        });
      }
      each_column<kServes, kCols>([&](int start, int c) { cell[start + c] = acc[start + c]; });
    }
  }
};

// Folds `count` rows of partial results into a row of cells. Sums do that in the widest type.
template <class C, class Acc = typename C::Acc>
void join_chunks(char* cells, const char* parts, int64_t stride, int64_t count, int64_t cols,
                 bool is_fresh) {
  using Join =
      std::conditional_t<std::is_same_v<C, Add<Acc>> && !is_integer<Acc>, Add<Wide<Acc>>, C>;
  using Total = typename Join::Acc;
  for (int64_t c = 0; c < cols; ++c) {
    Acc& cell = as<Acc>(cells)[c];
    Total total = is_fresh ? Join::identity() : cast<Total>(cell);
    for (int64_t r = 0; r < count; ++r) {
      total =
          Join::combine(total, cast<Total>(reinterpret_cast<const Acc*>(parts + r * stride)[c]));
    }
    cell = cast<Acc>(total);
  }
}

// Those loops with their types erased. Where `fused` is null or the layout does not suit it,
// `terms` first turns the operands into one, for `plain`.
struct GroupLoops {
  using Run = void (*)(const void* formula, const GroupBlock& block);
  const void* formula;
  Run fused, weighted, plain;
  Loop terms;
  int64_t term_width;
  Combiner combiner;
  void (*join)(char*, const char*, int64_t, int64_t, int64_t, bool);
  Run by_heads[std::size(kHeadWidths)] = {};
};

}  // namespace paddle_ops::cpu
