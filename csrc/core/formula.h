// A formula is a struct whose operator() handles one element of each operand. Operands taken by
// reference are written and come first; the rest are read. A term is a formula that writes
// nothing and returns what a member contributes to its group.
//
// A term of several operands may ask a back end for its quickest loops, at the cost of build time:
// with `kIsCommon` for those over sorted groups, with `kHasWeights` too if its last operand is
// often one value for a whole row, and with `kMeetsAnyIndex` for the other loops through an index.
// `kIsProduct` says that it is x * y, for which there are loops over the heads of attention. A
// formula of one result and two inputs may have `kHasWeights` too.
//
// This file has the tools to inspect formulas, and those that several operators share.
#pragma once

#include "core/combiners.h"

namespace paddle_ops {

template <class... P>
struct Parameters {
  static constexpr int kCount = sizeof...(P);
  static constexpr int kWritten = (0 + ... + std::is_reference_v<P>);
};

template <class F, class R, class... P>
Parameters<P...> parameters_of(R (F::*)(P...) const);

template <class F>
using ParametersOf = decltype(parameters_of(&F::operator()));

template <class F, class R, class... P>
R result_of(R (F::*)(P...) const);

template <class Term>
using ResultOf = decltype(result_of(&Term::operator()));

template <class T>
struct Itself {
  ELEMENTWISE T operator()(T x) const { return x; }
};

// Writes a term as a T.
template <class T, class Term, class = ParametersOf<Term>>
struct Store;

template <class T, class Term, class... P>
struct Store<T, Term, Parameters<P...>> {
  Term term;
  ELEMENTWISE void operator()(T& out, P... x) const { out = cast<T>(term(x...)); }
};

template <class To, class From>
using Convert = Store<To, Itself<From>>;

template <class C>
struct Combine {
  using Acc = typename C::Acc;
  ELEMENTWISE void operator()(Acc& out, Acc a, Acc b) const { out = C::combine(a, b); }
};

// Combines one member's term into the accumulator of its group.
template <class C, class Term, class = ParametersOf<Term>>
struct Fold;

template <class C, class Term, class... P>
struct Fold<C, Term, Parameters<P...>> {
  Term term;
  ELEMENTWISE void operator()(typename C::Acc& acc, P... x) const {
    acc = C::combine(acc, cast<typename C::Acc>(term(x...)));
  }
};

// The `Joins` of a scan whose state after a member does not depend on the state before.
template <class T>
struct Later {
  ELEMENTWISE static T identity() { return T{}; }
  ELEMENTWISE static T combine(T, T later) { return later; }
};

template <class T>
struct Overwrite {
  using Joins = Later<T>;
  ELEMENTWISE void operator()(T& cell, T value) const { cell = value; }
};

template <class T, class Count>
struct Divide {
  ELEMENTWISE void operator()(T& out, T x, Count count) const { out = divided(x, count); }
};

// Term: 1 for a member that equals its group's result.
template <class T, class Count>
struct IsWinner {
  static constexpr bool kMeetsAnyIndex = true, kIsCommon = true;
  ELEMENTWISE Count operator()(T x, T result) const { return ties(x, result); }
};

// Term: a winner's tangent. It selects and never multiplies, so that inf and NaN stay put.
template <class T>
struct OfWinner {
  ELEMENTWISE T operator()(T tangent, T x, T result) const {
    return either(ties(x, result), tangent, T{});
  }
};

// A sum and a count, which one pass can add up together.
struct Tally {
  double sum, count;
};

struct AddTally {
  using Acc = Tally;
  ELEMENTWISE static Tally identity() { return {-0.0, 0}; }
  ELEMENTWISE static Tally combine(Tally a, Tally b) { return {a.sum + b.sum, a.count + b.count}; }
};

template <class T>
struct TallyOfWinner {
  static constexpr bool kMeetsAnyIndex = true;
  ELEMENTWISE Tally operator()(T tangent, T x, T result) const {
    return {cast<double>(OfWinner<T>{}(tangent, x, result)), either(ties(x, result), 1.0, 0.0)};
  }
};

template <class T>
using ToWinner = Store<T, OfWinner<T>>;

}  // namespace paddle_ops
