// How a reduction through an index accumulates: in the output itself, or in something wider.
#pragma once

#include <array>

#include "ops/product.h"

namespace paddle_ops {

// In these, `count` is a cell's number of members. A cell without any keeps x.

template <class C, class T, class Count>
struct Finish {
  using Acc = typename C::Acc;
  bool include_self;
  ELEMENTWISE void operator()(T& out, T x, Acc acc, Count count, double alpha) const {
    if constexpr (std::is_same_v<C, Add<Wide<T>>>) acc = scaled(acc, alpha);
    const T result = cast<T>(C::combine(either(include_self, cast<Acc>(x), C::identity()), acc));
    out = either(count, result, x);
  }
};

template <class T, class Count, class Total = MeanAcc<T>>
struct FinishMean {
  using Acc = MeanAcc<T>;
  bool include_self, floor;
  ELEMENTWISE void operator()(T& out, T x, Total acc, Count count) const {
    const Acc total =
        plus(either(include_self, cast<Acc>(x), Add<Acc>::identity()), cast<Acc>(acc));
    const T result = mean_of<T>(total, Count(count + (include_self | !count)), floor);
    out = either(count, result, x);
  }
};

template <class T>
struct TallyOf {
  ELEMENTWISE Tally operator()(T x) const { return {cast<double>(x), 1}; }
};

template <class T>
struct FinishTally {
  FinishMean<T, double> finish;
  ELEMENTWISE void operator()(T& out, T x, Tally tally) const {
    finish(out, x, tally.re, tally.im);
  }
};

template <class C, class T>
struct UnlessIdentity {
  ELEMENTWISE void operator()(T& out, T acc, T x) const { out = acc == C::identity() ? x : acc; }
};

// Reduces term(inputs...) into a copy of x, whose elements are T's.
template <class T, class Term>
struct Scatter {
  const Array& out;
  const Array& x;
  const Groups& groups;
  const ScatterOptions& options;
  Term term;
  std::array<Operand, ParametersOf<Term>::kCount> inputs;
  const Index index = inspected(groups.index);

  static constexpr bool kIsPlain = std::is_same_v<Term, Itself<T>>;

  template <class C, class AnyTerm>
  void fold(const AnyTerm& any, const Array& acc) const {
    std::apply([&](auto... each) { accumulate<C>(any, {through(acc, index), each...}); }, inputs);
  }

  // Whether `out` has a cell of its own for each position off the axis. It has, except in the
  // gradient of an operand that was broadcast.
  bool has_all_cells() const { return out.sizes == groups.cells; }

  // The output's own elements are the accumulators.
  template <class C>
  void run_direct() const {
    if (options.include_self) {
      copy_unless_same(out, x);
    } else {
      fill_named(out, x, groups, Constant<T>(C::identity()));
    }
    fold<C>(term, out);
  }

  // Keeps the cost in proportion to the index: each group gets a temporary cell at the position of
  // its last member, which is also the one that wins when they are written back.
  template <class F>
  void run_on_named_cells(const F& run) const {
    const Buffer last = scratch(groups.id_cells(), 8, /*sparse=*/true);
    assign(last, index, positions_along(index));
    const Buffer ids = scratch(index.ids.sizes, 8), named = scratch(groups.members, out.width);
    copy(ids, through(last, index));
    copy(named, through(x, index));
    run(Scatter{named, named, Groups(ids, index.dim, named.sizes), options, term, inputs});
    copy_unless_same(out, x);
    assign(out, index, named);
  }

  // Accumulators are wider than the output.
  template <class C>
  void run_widened() const {
    if (groups.is_sparse() && has_all_cells()) {
      return run_on_named_cells([](const Scatter& s) { s.run_widened<C>(); });
    }
    const Buffer acc = filled(out.sizes, C::identity());
    fold<C>(term, acc);
    const auto finish = [&]<class Count>(const Array& counts) {
      map(Finish<C, T, Count>{options.include_self}, {out, x, acc, counts, options.alpha_or_one()});
    };
    // Adding the identity changes nothing, so that needs no counts.
    if (options.reduce == Reduce::kAdd && options.include_self && !options.alpha) {
      return finish.template operator()<int32_t>(Constant<int32_t>(1));
    }
    dispatch_count(index.length(), [&]<class Count>() {
      finish.template operator()<Count>(groups.sizes<Count>());
    });
  }

  void run_add() const {
    if constexpr (is_integer<T>) {
      run_direct<Add<T>>();
    } else if (options.alpha) {
      run_widened<Add<Wide<T>>>();
    } else if constexpr (std::is_same_v<T, Wide<T>>) {
      run_direct<Add<T>>();
    } else {
      const int64_t lanes_per_cell = numel(groups.cells) / numel(out.sizes);
      const int64_t terms = longest_sum(index, numel(groups.members)) * lanes_per_cell;
      if (terms > kShortSum) return run_widened<Add<Wide<T>>>();
      // A single addition rounds once in any type.
      if constexpr (is_half<T>) {
        if (terms > 1 || !kIsPlain) return run_widened<Add<float>>();
      }
      if constexpr (!is_half<T> || kIsPlain) run_direct<Add<T>>();
    }
  }

  void run_mul() const {
    if constexpr (is_integer<T>) {
      run_direct<Mul<T>>();
    } else {
      // An attempt that fails in place must be undone.
      const bool undoes = kCanLook && same_elements(out, x), sparse = groups.is_sparse();
      std::optional<Buffer> before;
      in_enough_range<T>([&]<class A>() {
        if (before) {
          sparse ? assign(out, index, *before) : copy(out, *before);
        } else if (undoes) {
          before = scratch(sparse ? groups.members : out.sizes, out.width);
          copy(*before, sparse ? through(x, index) : x);
        }
        if constexpr (std::is_same_v<A, T>) {
          run_direct<Mul<T>>();
        } else {
          run_widened<Mul<A>>();
        }
      });
    }
  }

  void run_mean() const {
    if constexpr (Floating<T> && kIsPlain) {
      // Where counting would take a second pass as long as the first, do both in one.
      if (!groups.shares_ids() && index.length() >= 4 * index.size) {
        const Buffer tally = filled(out.sizes, Add<Tally>::identity());
        fold<Add<Tally>>(TallyOf<T>{}, tally);
        return map(FinishTally<T>{{options.include_self, options.floor}}, {out, x, tally});
      }
    }
    if (groups.is_sparse()) return run_on_named_cells([](const Scatter& s) { s.run_mean(); });
    dispatch_count(index.length(), [&]<class Count>() {
      const Buffer counts = groups.sizes<Count>();
      const auto by = [&]<class Total>(const auto& is_right) {
        const Buffer totals = filled(out.sizes, Add<Total>::identity());
        fold<Add<Total>>(term, totals);
        if (!is_right(totals)) return false;
        map(FinishMean<T, Count, Total>{options.include_self, options.floor},
            {out, x, totals, counts});
        return true;
      };
      // Short sums are accurate in float32 too, and twice as fast, unless they overflow.
      if constexpr (kCanLook && std::is_same_v<Arithmetic<T>, float> && sizeof(Count) == 4) {
        const bool is_worth_it =
            numel(groups.members) >= 8 * numel(index.ids.sizes) && index.length() >= 4 * index.size;
        if (is_worth_it && is_within<Count>(counts, kShortSum) &&
            by.template operator()<float>(is_finite<float>))
          return;
      }
      by.template operator()<MeanAcc<T>>([](const Array&) { return true; });
    });
  }

  template <class C>
  void run_extreme() const {
    // A cell that keeps an infinite identity had no members, if all of them are finite. To see that
    // they are is far quicker than one more pass through an id for each.
    if constexpr (kCanLook && std::is_floating_point_v<T> && kIsPlain) {
      const Array& values = *inputs[0].array;
      const bool pays = !options.include_self && !groups.shares_ids() && !groups.is_sparse() &&
                        numel(values.sizes) <= numel(groups.members);
      if (pays && !same_elements(out, x) && is_finite<T>(values)) {
        copy(out, Constant<T>(C::identity()));
        fold<C>(term, out);
        return map(UnlessIdentity<C, T>{}, {out, out, x});
      }
    }
    run_direct<C>();
  }

  void run_extreme() const {
    options.reduce == Reduce::kMax ? run_extreme<Max<T>>() : run_extreme<Min<T>>();
  }
};

}  // namespace paddle_ops
