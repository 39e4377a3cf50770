// core/engine.h on the CPU. These templates only erase types; the rest is compiled once.
#pragma once

#include "core/engine.h"
#include "core/memory.h"
#include "cpu/dots.h"
#include "cpu/folds.h"
#include "cpu/lanes.h"

namespace paddle_ops {

constexpr bool kCanLook = true;

namespace cpu {

// The loops of a reduction.
struct Reduction {
  Combiner combiner;
  Loop into_row;        // folds each column into one accumulator
  Loop into_one;        // folds each row into one accumulator
  Loop finish;          // (output, accumulator)
  Dots dots = nullptr;  // all of those at once, where the layout suits it
};

// The loops of a scatter. With `terms`, that loop first turns a block's inputs into one operand.
struct Scan {
  Loop loop;
  Loop terms = {};
  int64_t term_width = 0;
};

void run_map(const Loop* loop, Operands operands);
void run_scan(const Scan& scan, Operands operands);
void run_accumulate(const Scan& scan, const Combiner& combiner, Operands operands);
void run_reduce(const Reduction& reduction, Operands operands);
void run_accumulate_groups(const GroupLoops& loops, const GroupRange& range, Operands operands,
                           const void* if_empty);
void run_map_groups(const Loop& loop, const GroupRange& range, Operands operands);

// What a term is stored as, where it is folded in a second step. That step vectorises whatever the
// rows' length, and other terms share it.
template <class C, class Term, class Result = ResultOf<Term>>
using StoredTerm =
    std::conditional_t<sizeof(Result) < sizeof(typename C::Acc), Result, typename C::Acc>;

}  // namespace cpu

template <class F>
void map(const F& formula, Operands operands) {
  cpu::Loop loop = cpu::loop_of(formula);
  if constexpr (cpu::stores_common_message<F>) {
    loop.run = cpu::Loops<F>::by_any_rows;
    loop.takes_short_rows = true;
  }
  cpu::run_map(&loop, operands);
}

template <class F>
void scan(const F& formula, Operands operands) {
  cpu::run_scan({cpu::loop_of(formula, cpu::Loops<F>::indexed)}, operands);
}

template <class C, class Term>
void accumulate(const Term& term, Operands operands) {
  using F = Fold<C, Term>;
  using T = cpu::StoredTerm<C, Term>;
  const cpu::Combiner combiner = cpu::combiner_of<C>();
  if constexpr (std::is_same_v<Term, Itself<T>>) {
    cpu::run_accumulate({cpu::PlainFolds<C, T>::unsorted()}, combiner, operands);
  } else if constexpr (ParametersOf<Term>::kCount == 1 ||
                       (cpu::Loops<F>::kTuned && requires { Term::kMeetsAnyIndex; }) ||
                       (cpu::CommonMessage<Term> && std::is_same_v<C, Add<typename C::Acc>>)) {
    cpu::run_accumulate({cpu::loop_of(F{term}, cpu::Loops<F>::indexed)}, combiner, operands);
  } else {
    cpu::run_accumulate(
        {cpu::PlainFolds<C, T>::unsorted(), cpu::loop_of(Store<T, Term>{term}), sizeof(T)},
        combiner, operands);
  }
}

template <class C, class Term>
void accumulate_groups(const Term& term, const GroupRange& range, Operands operands,
                       const typename C::Acc* if_empty) {
  using T = cpu::StoredTerm<C, Term>;
  using Result = ResultOf<Term>;
  const Fold<C, Term> fold{term};
  const Store<T, Term> store{term};
  cpu::GroupLoops loops{&fold,
                        nullptr,
                        nullptr,
                        cpu::PlainFolds<C, T>::sorted(),
                        cpu::loop_of(store),
                        sizeof(T),
                        cpu::combiner_of<C>(),
                        cpu::join_chunks<C>};
  if constexpr (std::is_same_v<Term, Itself<T>>) {
    loops.fused = loops.plain;
  } else if constexpr (requires { Term::kIsCommon; } && std::is_same_v<C, Add<Result>> &&
                       std::is_floating_point_v<typename cpu::Loops<Fold<C, Term>>::Element>) {
    loops.fused = cpu::GroupFolds<C, Term>::template run<1>;
    if constexpr (requires { Term::kHasWeights; })
      loops.weighted = cpu::GroupFolds<C, Term>::template run<cpu::kWholeRow>;
    if constexpr (requires { Term::kIsProduct; } && std::is_same_v<Result, float>) {
      [&]<size_t... I>(std::index_sequence<I...>) {
        ((loops.by_heads[I] = cpu::GroupFolds<C, Term>::template run<cpu::kHeadWidths[I]>), ...);
      }(std::make_index_sequence<std::size(cpu::kHeadWidths)>());
    }
  }
  cpu::run_accumulate_groups(loops, range, operands, if_empty);
}

template <class F>
void map_groups(const F& formula, const GroupRange& range, Operands operands) {
  cpu::run_map_groups(cpu::loop_of(formula), range, operands);
}

template <class C, class Term, class Finish>
void reduce(const Term& term, const Finish& finish, Operands operands) {
  using Folds = cpu::Folds<C, Term>;
  const Fold<C, Term> fold{term};
  cpu::Reduction loops{cpu::combiner_of<C>(), cpu::loop_of(fold, Folds::into_row),
                       cpu::loop_of(fold, Folds::into_one), cpu::loop_of(finish)};
  using T = ResultOf<Term>;
  if constexpr (requires { Term::kIsProduct; } && std::is_floating_point_v<T> &&
                std::is_base_of_v<Add<double>, C> && std::is_same_v<Finish, Convert<T, double>>) {
    loops.dots = cpu::dots<T>;
  }
  cpu::run_reduce(loops, operands);
}

}  // namespace paddle_ops
