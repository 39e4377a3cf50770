// What the operators on the edges of a graph share.
#pragma once

#include "ops/scatter.h"

namespace paddle_ops {

// Terms.

template <class T>
struct Sum {
  static constexpr bool kIsCommon = true, kHasWeights = true;
  bool subtract;
  ELEMENTWISE T operator()(T x, T y) const {
    if constexpr (is_complex<T>) {
      return plus(x, scaled(y, subtract ? -1 : 1));
    } else {
      return plus(x, times(y, T(subtract ? -1 : 1)));
    }
  }
};

template <class T>
struct Product {
  static constexpr bool kIsCommon = true, kHasWeights = true, kIsProduct = true;
  ELEMENTWISE T operator()(T x, T y) const { return times(x, y); }
};

template <class T>
struct Quotient {
  ELEMENTWISE T operator()(T x, T y) const {
    if constexpr (is_complex<T>) {
      // Scaled, so that the squares stay in range.
      const auto scale = magnitude(y);
      const T mirrored{y.re / scale, -y.im / scale};
      const auto norm = mirrored.re * y.re + (y.im / scale) * y.im;
      return divided(times(x, mirrored), norm);
    } else {
      return x / y;
    }
  }
};

// A zero absorbs even inf and NaN, so that what has no part in a result, such as a masked member of
// a softmax, has none in its derivatives.
template <class T>
struct AbsorbingProduct {
  ELEMENTWISE T operator()(T x, T y) const { return either((x == 0) | (y == 0), T{}, x * y); }
};

// The dtype that formulas take a tensor's elements in.
inline ScalarType arithmetic_dtype(ScalarType dtype) {
  return dtype == ScalarType::Half || dtype == ScalarType::BFloat16 ? ScalarType::Float : dtype;
}

// A tensor as formulas take it.
inline Buffer as_arithmetic(Buffer buffer) {
  const ScalarType dtype = buffer.tensor.scalar_type();
  if (dtype == ScalarType::Half) buffer.stored = Stored::kHalf;
  if (dtype == ScalarType::BFloat16) buffer.stored = Stored::kBFloat16;
  return buffer;
}

// An array, and maybe an index that it is seen through.
struct Side {
  Side(const Tensor& tensor, const MaybeTensor& ids, const char* name, int64_t axis, int64_t rank);
  operator Operand() const { return {array, index ? &*index : nullptr}; }

  Buffer array;
  std::optional<Index> index;
};

// One call: out[out_index[e]] = a reduction over edges e, or out[e] without that index.
class Edges {
 public:
  // Every side has the arithmetic dtype of `out`, but for a bool one.
  Edges(Buffer out, std::vector<const Side*> sides, const MaybeTensor& out_index, int64_t axis,
        const MaybeTensor& plan, const MaybeTensor& padding);

  // If there is nothing to compute, this checks the ids, writes zeros and returns true.
  bool is_trivial() const;
  bool sums_features() const { return out.sizes != (groups ? groups->cells : shape); }

  // Reduces members into `out`, by way of wider or more cells where it has to.
  void reduce_into(const Members& members, const ScatterOptions& options) const;

  // out = the sum or, through an index, any reduction of term(inputs...), which is a T.
  template <class T, Uses kUses, bool kSumsFeatures, class Term, class... Inputs>
  void run(const ScatterOptions& options, const Term& term, const Inputs&... inputs) const {
    groups ? reduce_into(members_of<T, kUses>(term, inputs...), options)
           : for_each_edge<T, kSumsFeatures>(term, inputs...);
  }

  // The same without an index. kSumsFeatures compiles a loop for an `out` that is broadcast.
  template <class T, bool kSumsFeatures, class Term, class... Inputs>
  void for_each_edge(const Term& term, const Inputs&... inputs) const {
    if (!sums_features()) {
      map(Store<T, Term>{term}, {as_arithmetic(out), inputs...});
    } else if constexpr (kSumsFeatures) {
      using C = std::conditional_t<std::is_same_v<T, float> && std::is_empty_v<Term>, AddNarrow,
                                   Add<Wide<T>>>;
      in_arithmetic(
          [&](const Array& sums) { reduce<C>(term, Convert<T, Wide<T>>{}, {sums, inputs...}); });
    } else {
      const Buffer messages = scratch(shape, sizeof(T));
      map(Store<T, Term>{term}, {messages, inputs...});
      in_arithmetic([&](const Array& sums) { sum_features(sums, messages); });
    }
    clear_padding();
  }

  void clear_padding() const { paddle_ops::clear_padding(out, padding_); }

  const Buffer out;
  Shape shape;  // of the messages
  std::optional<Groups> groups;

 private:
  // Calls f with `out`, or with a stand-in of its arithmetic dtype that is then rounded into it.
  void in_arithmetic(const std::function<void(const Array&)>& f) const;
  void sum_features(const Array& sums, const Array& terms) const;

  std::vector<const Side*> sides_;
  std::optional<Buffer> padding_;
};

}  // namespace paddle_ops
