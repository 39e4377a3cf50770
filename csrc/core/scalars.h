// The element types, and conversions between them.
#pragma once

#include <torch/headeronly/util/BFloat16.h>
#include <torch/headeronly/util/Half.h>

#include <cstdint>
#include <stdexcept>
#include <type_traits>

// Marks per-element code, which every back end inlines into its loops.
#define ELEMENTWISE C10_HOST_DEVICE inline __attribute__((always_inline))

namespace paddle_ops {

// A GPU selects and converts to float in one instruction, and has no use for the bit tricks below.
#ifdef USE_CUDA
constexpr bool kWorksOnBits = false;
#else
constexpr bool kWorksOnBits = true;
#endif

// Enums, because compilers vectorise loops over scalars far more readily than over structs.
enum class Half : uint16_t {};
enum class BFloat16 : uint16_t {};

// Aligned as the integers are that move it.
template <class R>
struct alignas(8) Complex {
  using Real = R;
  R re, im;
};

using int128_t = __int128;

template <class T>
constexpr bool is_half = std::is_enum_v<T>;
template <class T>
constexpr bool is_complex = requires { typename T::Real; };
template <class T>
constexpr bool is_unbounded = requires { typename T::Mantissa; };  // see unbounded.h
template <class T>
constexpr bool is_integer = std::is_integral_v<T> || std::is_same_v<T, int128_t>;

// The narrowest type that can do arithmetic on a T.
template <class T>
using Arithmetic = std::conditional_t<is_half<T>, float, T>;

// The widest type of T's kind.
template <class T>
using Wide = std::conditional_t<is_integer<T>, int64_t,
                                std::conditional_t<is_complex<T>, Complex<double>, double>>;

constexpr int64_t kWidest = 32;  // bytes in an element

struct alignas(16) Widest {
  uint64_t words[kWidest / 8];
};

// Calls f.operator()<T>() with some type of this width, which is all that moving data needs.
template <class F>
void dispatch_width(int64_t width, const F& f) {
  if (width == 1) return f.template operator()<uint8_t>();
  if (width == 2) return f.template operator()<int16_t>();
  if (width == 4) return f.template operator()<int32_t>();
  if (width == 8) return f.template operator()<int64_t>();
  if (width == 16) return f.template operator()<Complex<double>>();
  if (width == kWidest) return f.template operator()<Widest>();
  throw std::logic_error("the engine has no elements of this width");
}

template <class To, class From>
ELEMENTWISE To cast(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (is_unbounded<To>) {
    return To(x);
  } else if constexpr (is_unbounded<From>) {
    return x.template rounded<To>();
  } else if constexpr (std::is_same_v<From, Half>) {
    return cast<To>(float(c10::Half(uint16_t(x), c10::Half::from_bits())));
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return cast<To>(c10::detail::fp32_from_bits(uint32_t(x) << 16));
  } else if constexpr (std::is_same_v<To, Half>) {
    return Half(c10::Half(float(x)).x);
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return BFloat16(c10::BFloat16(float(x)).x);
  } else if constexpr (is_complex<From>) {
    return {typename To::Real(x.re), typename To::Real(x.im)};
  } else if constexpr (is_complex<To>) {
    return {typename To::Real(x), 0};
  } else {
    return To(x);
  }
}

// Signed overflow is undefined, so integers that may wrap do so as this type.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) <= 4, uint32_t,
                                    std::conditional_t<sizeof(T) == 8, uint64_t, __uint128_t>>;

template <class T>
ELEMENTWISE T plus(T a, T b) {
  if constexpr (is_integer<T>) {
    return T(Wrapping<T>(a) + Wrapping<T>(b));
  } else if constexpr (is_complex<T>) {
    return {a.re + b.re, a.im + b.im};
  } else {
    return cast<T>(cast<Arithmetic<T>>(a) + cast<Arithmetic<T>>(b));
  }
}

template <class T>
ELEMENTWISE T times(T a, T b) {
  if constexpr (is_integer<T>) {
    return T(Wrapping<T>(a) * Wrapping<T>(b));
  } else if constexpr (is_complex<T>) {
    // GCC fuses the plain formula even with -ffp-contract=off, so the minus hides in a sign bit.
    using Bits = Wrapping<typename T::Real>;
    const Bits flipped = __builtin_bit_cast(Bits, b.im) ^ Bits(1) << (8 * sizeof(Bits) - 1);
    const auto minus_im = __builtin_bit_cast(typename T::Real, flipped);
    return {a.re * b.re + a.im * minus_im, a.re * b.im + a.im * b.re};
  } else {
    return a * b;
  }
}

// x * factor, for a floating or complex x.
template <class T>
ELEMENTWISE T scaled(T x, double factor) {
  if constexpr (is_complex<T>) {
    return {scaled(x.re, factor), scaled(x.im, factor)};
  } else {
    return cast<T>(cast<double>(x) * factor);
  }
}

// x / count, for a floating or complex x.
template <class T, class Count>
ELEMENTWISE T divided(T x, Count count) {
  if constexpr (is_complex<T>) {
    return {divided(x.re, count), divided(x.im, count)};
  } else {
    return cast<T>(cast<Arithmetic<T>>(x) / Arithmetic<T>(count));
  }
}

// condition ? a : b, by a mask. The compiler would often branch, and mispredict.
template <class T>
ELEMENTWISE T either(bool condition, T a, T b) {
  if constexpr (!kWorksOnBits || std::is_class_v<T> || sizeof(T) > 8) {
    return condition ? a : b;
  } else if constexpr (is_integer<T>) {
    return T(b ^ ((a ^ b) & -T(condition)));
  } else {
    using Bits = std::conditional_t<is_half<T>, uint16_t, Wrapping<T>>;
    const Bits mask = -Bits(condition);
    return __builtin_bit_cast(
        T, Bits((__builtin_bit_cast(Bits, a) & mask) | (__builtin_bit_cast(Bits, b) & ~mask)));
  }
}

// Comparisons of half types work on the bits, twice as many at a time as through float.
template <class T>
constexpr int16_t kInfinityBits = std::is_same_v<T, Half> ? 0x7c00 : 0x7f80;

// A value that compares as x does, unless x is NaN.
template <class T>
ELEMENTWISE auto ordered(T x) {
  if constexpr (is_half<T> && kWorksOnBits) {
    const int16_t magnitude = int16_t(x) & 0x7fff;
    return int16_t(x) < 0 ? int16_t(-magnitude) : magnitude;
  } else {
    return cast<Arithmetic<T>>(x);
  }
}

template <class T>
ELEMENTWISE bool is_nan(T x) {
  if constexpr (is_half<T> && kWorksOnBits) {
    return int16_t(int16_t(x) & 0x7fff) > kInfinityBits<T>;
  } else {
    return ordered(x) != ordered(x);
  }
}

// |x|, or that of a complex number's larger part. It is NaN if any part is.
template <class T>
ELEMENTWISE auto magnitude(T x) {
  if constexpr (is_complex<T>) {
    const auto re = magnitude(x.re), im = magnitude(x.im);
    return ((re > im) | is_nan(re)) ? re : im;
  } else {
    using Bits = Wrapping<T>;
    return __builtin_bit_cast(T, __builtin_bit_cast(Bits, x) & Bits(-1) >> 1);
  }
}

// Equality as ties see it: NaN equals NaN, and -0 equals +0.
template <class T>
ELEMENTWISE bool ties(T a, T b) {
  return (ordered(a) == ordered(b)) | (is_nan(a) & is_nan(b));
}

}  // namespace paddle_ops
