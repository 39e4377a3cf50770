// Between torch's tensors and the arrays that loops work on.
//
// The public functions check their arguments and word the errors. The checks in this folder are
// there to make direct calls of the operators safe.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <optional>

#include "core/memory.h"
// From csrc/cpu or csrc/cuda, whichever library this is.
#include "backend.h"
#include "device.h"

namespace paddle_ops {

// int[], Tensor? and str in a schema.
using Ints = std::vector<int64_t>;
using MaybeTensor = std::optional<Tensor>;
using Text = StringHandle;

// Reads and frees a str, which a kernel must do before anything can throw. torch's own conversion
// to std::string leaks memory on every call, in the headers of 2.13 for one.
std::string take(Text text);

// A tensor that is only read, and must have the dtype of `other`.
Buffer input_like(const Tensor& tensor, const Buffer& other);
// A tensor of the caller's that is written.
Buffer target(const Tensor& tensor, const Shape& shape, const Buffer& like);
// A contiguous copy, in which what is expanded stays so.
Buffer copy_of(const Buffer& source);
// `source`, or a copy of it if writing to `out` could change it.
Buffer apart_from(const Array& out, Buffer source);

// A new tensor laid out as the first of `models` that has this shape and no gaps, if one does.
Buffer output_like(const Shape& shape, ScalarType dtype,
                   std::initializer_list<const Array*> models);
// What an operator returns for a result that was not asked for.
Buffer no_output(ScalarType dtype);

template <class T>
Buffer filled(const Shape& shape, T value) {
  Buffer buffer = scratch(shape, sizeof(T));
  copy(buffer, Constant<T>(value));
  return buffer;
}

// 0, 1, 2, ... along an index's axis.
inline Buffer positions_along(const Index& index) {
  Buffer result = scratch(resized(Shape(index.ids.rank(), 1), index.dim, index.length()), 8);
  enumerate(result);
  return result;
}

template <class T>
struct IsBeyond {
  T limit;
  ELEMENTWISE int32_t operator()(T x) const { return !((x <= limit) & (x >= -limit)); }
};

// Whether no element is beyond `limit` on either side, nor NaN. Only for back ends that can look.
template <class T>
bool is_within(const Array& array, T limit) {
  Constant<int32_t> found(0);
  reduce<Max<int32_t>>(IsBeyond<T>{limit}, Convert<int32_t, int32_t>{}, {found, array});
  return !found.value;
}

template <class T>
bool is_finite(const Array& array) {
  return is_within(array, std::numeric_limits<T>::max());
}

// Zero, in any dtype of this width.
struct Zero : Constant<Complex<double>> {
  explicit Zero(int64_t bytes) : Constant({}) { width = bytes; }
};

inline bool same_elements(const Array& a, const Array& b) {
  return a.data == b.data && a.sizes == b.sizes && a.strides == b.strides;
}

inline void copy_unless_same(const Array& out, const Array& x) {
  if (!same_elements(out, x)) copy(out, x);
}

void require_broadcasts(const Shape& from, const Shape& to);

// Counts `axis` from the end.
int64_t dim_of(int64_t axis, int64_t rank);

// Calls f.operator()<T>() with the element type of a dtype. Bool is stored as uint8.
template <class F>
void dispatch(ScalarType dtype, const F& f) {
  switch (dtype) {
    case ScalarType::Bool:
    case ScalarType::Byte:
      return f.template operator()<uint8_t>();
    case ScalarType::Char:
      return f.template operator()<int8_t>();
    case ScalarType::Short:
      return f.template operator()<int16_t>();
    case ScalarType::Int:
      return f.template operator()<int32_t>();
    case ScalarType::Long:
      return f.template operator()<int64_t>();
    case ScalarType::Half:
      return f.template operator()<Half>();
    case ScalarType::BFloat16:
      return f.template operator()<BFloat16>();
    case ScalarType::Float:
      return f.template operator()<float>();
    case ScalarType::Double:
      return f.template operator()<double>();
    case ScalarType::ComplexFloat:
      return f.template operator()<Complex<float>>();
    case ScalarType::ComplexDouble:
      return f.template operator()<Complex<double>>();
    default:
      require(false, "the dtype is not supported");
  }
}

// The same, where `f` constrains T to the types that it supports.
template <class F>
void dispatch_some(ScalarType dtype, const F& f) {
  dispatch(dtype, [&]<class T>() {
    if constexpr (requires { f.template operator()<T>(); }) {
      f.template operator()<T>();
    } else {
      require(false, "the dtype is not supported by this operation");
    }
  });
}

template <class T>
concept Ordered = !is_complex<T>;
template <class T>
concept Differentiable = !is_integer<T>;
template <class T>
concept Floating = Ordered<T> && Differentiable<T>;

// Calls f.operator()<Count>() with an integer type that can count `most` things, and one more.
template <class F>
void dispatch_count(int64_t most, const F& f) {
  most < INT32_MAX ? f.template operator()<int32_t>() : f.template operator()<int64_t>();
}

enum class Reduce { kAssign, kAdd, kMul, kMean, kMax, kMin, kAll, kAny };

// On bool, add is max and mul is min.
Reduce parse_reduce(const std::string& name, ScalarType dtype);

}  // namespace paddle_ops
