// The loops that fold one operand through an index. Most terms end in these, so the common ones are
// compiled once, in folds.cpp, and not in every operator.
#pragma once

#include "cpu/groups.h"

namespace paddle_ops::cpu {

template <class C, class T>
struct PlainFolds {
  static Loop unsorted();
  static GroupLoops::Run sorted();
};

template <class C, class T>
Loop PlainFolds<C, T>::unsorted() {
  static constexpr Fold<C, Itself<T>> formula{};
  return loop_of(formula, Loops<Fold<C, Itself<T>>>::indexed);
}

template <class C, class T>
GroupLoops::Run PlainFolds<C, T>::sorted() {
  return GroupFolds<C, Itself<T>>::template run<1>;
}

#define ORDERED_FOLDS(X, T) X(Add<T>, T) X(Max<T>, T) X(Min<T>, T)

// clang-format off
#define COMMON_FOLDS(X)                                                              \
  ORDERED_FOLDS(X, float) X(Add<double>, float) ORDERED_FOLDS(X, double)             \
  ORDERED_FOLDS(X, uint8_t) X(Add<int64_t>, uint8_t)                                 \
  ORDERED_FOLDS(X, int8_t) X(Add<int64_t>, int8_t)                                   \
  ORDERED_FOLDS(X, int16_t) X(Add<int64_t>, int16_t)                                 \
  ORDERED_FOLDS(X, int32_t) X(Add<int128_t>, int32_t)                                \
  ORDERED_FOLDS(X, int64_t) X(Add<int128_t>, int64_t)                                \
  X(Add<Complex<float>>, Complex<float>) X(Add<Complex<double>>, Complex<float>)     \
  X(Add<Complex<double>>, Complex<double>)
// clang-format on

#define DECLARE(C, T) extern template struct PlainFolds<C, T>;
COMMON_FOLDS(DECLARE)
#undef DECLARE

}  // namespace paddle_ops::cpu
