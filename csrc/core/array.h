// Strided memory, as operators describe it to a back end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <vector>

namespace paddle_ops {

using Shape = std::vector<int64_t>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }

inline int64_t numel(const Shape& shape) {
  if (std::ranges::count(shape, 0)) return 0;
  int64_t total = 1;
  for (int64_t size : shape) {
    require(size > 0 && !__builtin_mul_overflow(total, size, &total), "a size is out of range");
  }
  return total;
}

// Dimensions are counted from the end (-1 is the last), which aligns shapes as broadcasting does.
inline int64_t size_at(const Shape& shape, int64_t dim) {
  return -dim > std::ssize(shape) ? 1 : shape.end()[dim];
}

inline Shape resized(Shape shape, int64_t dim, int64_t size) {
  shape.end()[dim] = size;
  return shape;
}

struct Array {
  char* data = nullptr;
  int64_t width = 0;  // bytes in an element
  Shape sizes;
  Shape strides;  // in bytes

  int64_t rank() const { return std::ssize(sizes); }
  int64_t size(int64_t dim) const { return size_at(sizes, dim); }
  int64_t stride(int64_t dim) const { return size(dim) == 1 ? 0 : strides.end()[dim]; }

  Array narrowed(int64_t dim, int64_t start, int64_t length) const {
    if (size(dim) == 1) return *this;
    return {data + start * stride(dim), width, resized(sizes, dim, length), strides};
  }

  Array flipped(int64_t dim) const {
    if (size(dim) <= 1) return *this;
    return {data + (size(dim) - 1) * stride(dim), width, sizes,
            resized(strides, dim, -stride(dim))};
  }
};

inline Array contiguous_array(void* data, int64_t width, const Shape& sizes) {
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
  explicit Constant(T x) : Array{reinterpret_cast<char*>(&value), sizeof(T), {}, {}}, value(x) {}
  Constant(const Constant&) = delete;
  T value;
};

// Positions along one dimension of other arrays.
struct Index {
  Array ids;  // int32 or int64
  int64_t dim;
  int64_t size;  // of that dimension: ids lie in [-size, size)

  int64_t length() const { return ids.size(dim); }

  [[noreturn]] void reject(int64_t id) const {
    throw std::out_of_range("index " + std::to_string(id) + " is out of range for axis " +
                            std::to_string(ids.rank() + dim) + " of size " + std::to_string(size));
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

// Widens `shape` so that `other` broadcasts to it. Dimension `skip` of `other` is ignored.
inline void broadcast_into(Shape& shape, const Shape& other, int64_t skip = 0) {
  if (other.size() > shape.size()) shape.insert(shape.begin(), other.size() - shape.size(), 1);
  for (int64_t d = -std::ssize(other); d < 0; ++d) {
    int64_t& size = shape.end()[d];
    const int64_t wanted = other.end()[d];
    if (d == skip || wanted == 1) continue;
    require(size == 1 || size == wanted, "the operands' shapes do not broadcast");
    size = wanted;
  }
}

// The shape of a loop over these operands.
template <class Range = Operands>
Shape loop_shape(const Range& operands) {
  Shape shape;
  for (const auto& [array, index] : operands) {
    broadcast_into(shape, array->sizes, index ? index->dim : 0);
    if (index) broadcast_into(shape, index->ids.sizes);
  }
  return shape;
}

}  // namespace paddle_ops
