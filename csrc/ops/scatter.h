// The reduction through an index that every operator uses.
#pragma once

#include <array>
#include <tuple>

#include "ops/groups.h"

namespace paddle_ops {

struct ScatterOptions {
  Reduce reduce;
  bool include_self = true;
  bool floor = true;            // whether an integer mean rounds down, or toward zero
  std::optional<Buffer> alpha;  // one double, which multiplies the members of a sum

  bool selects() const { return reduce == Reduce::kMax || reduce == Reduce::kMin; }

  const Array& alpha_or_one() const {
    static const Constant<double> one(1);
    return alpha ? static_cast<const Array&>(*alpha) : one;
  }
};

// `scale` is `alpha` as a tensor, for a number that changes between the runs of a compiled graph.
ScatterOptions scatter_options(const std::string& reduce, bool include_self, ScalarType dtype,
                               bool floor = true, double alpha = 1, const MaybeTensor& scale = {});

// The combiners that members may be asked to fold with, for a result of T's.
enum class Combiner { kAdd, kAddWide, kAddForMean, kMax, kMin };

// What is reduced, with its formula erased so that the strategies are compiled only once.
struct Members {
  // As Groups::fold.
  std::function<void(Combiner, const Groups&, const Array& cells, const Array* if_empty)> fold;
  const Array* values = nullptr;  // if they are no more than an array
};

enum class Uses { kSums, kAll };  // the combiners that are compiled

// `Members::fold` of a term. It is no lambda because nvcc 13 crashes on a captured pack.
template <class T, Uses kUses, class Term>
struct FoldTerm {
  Term term;
  std::array<Operand, ParametersOf<Term>::kCount> inputs;

  void operator()(Combiner kind, const Groups& groups, const Array& cells,
                  const Array* if_empty) const {
    if (kind == Combiner::kAdd) return with<Add<Arithmetic<T>>>(groups, cells, if_empty);
    if constexpr (!is_integer<T>) {
      if (kind == Combiner::kAddWide) return with<Add<Wide<T>>>(groups, cells, if_empty);
    }
    if constexpr (kUses == Uses::kAll) {
      if (kind == Combiner::kAddForMean) return with<Add<MeanAcc<T>>>(groups, cells, if_empty);
      if constexpr (Ordered<T>) {
        if (kind == Combiner::kMax) return with<Max<T>>(groups, cells, if_empty);
        if (kind == Combiner::kMin) return with<Min<T>>(groups, cells, if_empty);
      }
    }
    require(false, "the reduction is not supported with this op");
  }

  template <class C>
  void with(const Groups& groups, const Array& cells, const Array* if_empty) const {
    std::apply([&](auto... each) { groups.fold<C>(term, cells, if_empty, each...); }, inputs);
  }
};

// The members term(inputs...). `inputs` are operands, whose arrays must outlive the result.
template <class T, Uses kUses = Uses::kAll, class Term, class... Inputs>
Members members_of(const Term& term, const Inputs&... inputs) {
  return {FoldTerm<T, kUses, Term>{term, {Operand(inputs)...}}};
}

// The members that an array is, or that an index picks from it.
Members members_of_array(ScalarType dtype, Operand array);

// Reduces members into a copy of `x`, whose elements are of `dtype`. `out` is `x` itself or apart
// from every input. It may be broadcast in a sum. If `groups` is a slab, so are `out` and `x`.
void scatter(ScalarType dtype, const Array& out, const Array& x, const Groups& groups,
             const Members& members, const ScatterOptions& options);
// The same for an array of members. It sorts them if that pays.
void scatter(ScalarType dtype, const Array& out, const Array& x, Groups groups, const Array& values,
             const ScatterOptions& options);

// out = x, but with one constant in every named cell.
void fill_named(const Array& out, const Array& x, const Groups& groups, const Array& constant);

}  // namespace paddle_ops
