// Strided memory, as operators describe it to a back end.
#pragma once

#include <initializer_list>
#include <string>

#include "core/shape.h"

namespace paddle_ops {

// How elements lie in memory, where formulas take them as floats.
enum class Stored : uint8_t { kAsIs, kHalf, kBFloat16 };

struct Array {
  char* data = nullptr;
  int64_t width = 0;  // bytes in an element
  Shape sizes;
  Shape strides;             // in bytes
  bool is_constant = false;  // one value in the host's memory
  Stored stored = Stored::kAsIs;

  int64_t rank() const { return sizes.size(); }
  int64_t size(int64_t dim) const { return size_at(sizes, dim); }
  int64_t stride(int64_t dim) const { return size(dim) == 1 ? 0 : strides[dim]; }

  OUT_OF_LINE Array narrowed(int64_t dim, int64_t start, int64_t length) const {
    Array result = *this;
    if (size(dim) != 1) result.data += start * stride(dim), result.sizes[dim] = length;
    return result;
  }

  // What lies at one position of the last dimension, which goes.
  OUT_OF_LINE Array selected(int64_t position) const {
    Array result = *this;
    result.data += position * stride(-1);
    result.sizes.pop_back();
    result.strides.pop_back();
    return result;
  }

  // With size 1 wherever it is expanded.
  OUT_OF_LINE Array distinct() const {
    Array result = *this;
    for (int64_t d = 0; d < rank(); ++d) {
      if (strides[d] == 0) result.sizes[d] = std::min<int64_t>(sizes[d], 1);
    }
    return result;
  }

  OUT_OF_LINE Array flipped(int64_t dim) const {
    if (size(dim) <= 1) return *this;
    return {data + (size(dim) - 1) * stride(dim), width, sizes,
            resized(strides, dim, -stride(dim))};
  }
};

OUT_OF_LINE Array contiguous_array(void* data, int64_t width, const Shape& sizes) {
  Array array{static_cast<char*>(data), width, sizes, Shape(sizes.size())};
  uint64_t stride = width;  // may wrap, but only where a size is 0
  for (int64_t d = array.rank() - 1; d >= 0; --d) {
    array.strides[d] = stride;
    stride *= std::max<int64_t>(sizes[d], 1);
  }
  return array;
}

// One value, which broadcasts to any shape.
template <class T>
struct Constant : Array {
  explicit Constant(T x)
      : Array{reinterpret_cast<char*>(&value), sizeof(T), {}, {}, true}, value(x) {}
  Constant(const Constant&) = delete;
  T value;
};

// Positions along one dimension of other arrays.
struct Index {
  Array ids;  // int32 or int64
  int64_t dim;
  int64_t size;                // of that dimension
  int64_t wrap = 0;            // is added to negative ids: `size` if they count from the end
  const char* name = "index";  // of the operator's argument

  int64_t length() const { return ids.size(dim); }
  Index flipped() const { return {ids.flipped(dim), dim, size, wrap, name}; }
  Index distinct() const { return {ids.distinct(), dim, size, wrap, name}; }

  // Whether the ids change only along the axis, and those as a 1-D array.
  bool is_line() const { return numel(ids.sizes) == length(); }
  Array line() const {
    return {ids.data, ids.width, Shape(1, length()), Shape(1, ids.stride(dim))};
  }

  bool names_the_same(const Index& other) const {
    if (this == &other) return true;
    bool same = ids.data == other.ids.data && ids.width == other.ids.width && dim == other.dim &&
                size == other.size && wrap == other.wrap;
    for (int64_t d = -std::max(ids.rank(), other.ids.rank()); same && d < 0; ++d) {
      same = ids.stride(d) == other.ids.stride(d);
    }
    return same;
  }

  [[noreturn, gnu::noinline]] void reject(int64_t id) const {
    throw std::out_of_range("index " + std::to_string(id) + " is out of range for axis " +
                            std::to_string(ids.rank() + dim) + " of size " + std::to_string(size) +
                            ", in " + name);
  }
};

// An array as a loop sees it: directly, or with one coordinate taken from an index.
struct Operand {
  Operand(const Array& array, const Index* index = nullptr) : array(&array), index(index) {}
  const Array* array;
  const Index* index;
};

using Operands = std::initializer_list<Operand>;

inline Operand through(const Array& array, const Index& index) { return {array, &index}; }

// The shape of a loop over these operands.
template <class Range = Operands>
OUT_OF_LINE Shape loop_shape(const Range& operands) {
  Shape shape;
  for (const auto& [array, index] : operands) {
    broadcast_into(shape, array->sizes, index ? index->dim : 0);
    if (index) broadcast_into(shape, index->ids.sizes);
  }
  return shape;
}

}  // namespace paddle_ops
