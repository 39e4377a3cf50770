// core/engine.h on the CPU. These templates only erase types; the rest is compiled once.
#pragma once

#include "core/engine.h"
#include "cpu/lanes.h"

namespace paddle_ops {

constexpr bool kCanLook = true;

namespace cpu {

// The loops of a reduction.
struct Reduction {
  Combiner combiner;
  Loop into_row;  // folds each column into one accumulator
  Loop into_one;  // folds each row into one accumulator
  Loop finish;    // (output, accumulator)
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

}  // namespace cpu

template <class F>
void map(const F& formula, Operands operands) {
  const cpu::Loop loop = cpu::loop_of(formula);
  cpu::run_map(&loop, operands);
}

template <class F>
void scan(const F& formula, Operands operands) {
  cpu::run_scan({cpu::loop_of(formula, cpu::Loops<F>::indexed)}, operands);
}

template <class C, class Term>
void accumulate(const Term& term, Operands operands) {
  using F = Fold<C, Term>;
  if constexpr (cpu::Loops<F>::kTuned) {
    cpu::run_accumulate({cpu::loop_of(F{term}, cpu::Loops<F>::indexed)}, cpu::combiner_of<C>(),
                        operands);
  } else {
    // In two steps, which vectorise whatever the rows' length and which other formulas share.
    using Result = ResultOf<Term>;
    using T = std::conditional_t<sizeof(Result) < sizeof(typename C::Acc), Result, typename C::Acc>;
    using Plain = Fold<C, Itself<T>>;
    cpu::run_accumulate({cpu::loop_of(Plain{}, cpu::Loops<Plain>::indexed),
                         cpu::loop_of(Store<T, Term>{term}), sizeof(T)},
                        cpu::combiner_of<C>(), operands);
  }
}

template <class C, class Term, class Finish>
void reduce(const Term& term, const Finish& finish, Operands operands) {
  using Folds = cpu::Folds<C, Term>;
  const Fold<C, Term> fold{term};
  cpu::run_reduce({cpu::combiner_of<C>(), cpu::loop_of(fold, Folds::into_row),
                   cpu::loop_of(fold, Folds::into_one), cpu::loop_of(finish)},
                  operands);
}

}  // namespace paddle_ops
