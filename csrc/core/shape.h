// Sizes and strides. Dimensions are counted from the end (-1 is the last), which aligns shapes as
// broadcasting does.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

// For what sets a loop up. Inlined at each of its many uses, it would take a third of the build.
#define OUT_OF_LINE [[gnu::noinline]] inline

namespace paddle_ops {

[[noreturn]] OUT_OF_LINE void refuse(const char* message) { throw std::invalid_argument(message); }

inline void require(bool condition, const char* message) {
  if (!condition) refuse(message);
}

inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }

// A list of integers that needs no allocation at ordinary ranks: a call copies dozens of them.
// torch's SmallVector is not in its stable interface.
class Shape {
 public:
  Shape() = default;
  OUT_OF_LINE Shape(const Shape&) = default;
  OUT_OF_LINE Shape(Shape&&) = default;
  OUT_OF_LINE Shape& operator=(const Shape&) = default;
  OUT_OF_LINE Shape& operator=(Shape&&) = default;
  OUT_OF_LINE explicit Shape(int64_t rank, int64_t value = 0) : size_(rank) {
    if (rank > kInline) many_.resize(rank);
    std::fill_n(data(), rank, value);
  }
  OUT_OF_LINE Shape(std::span<const int64_t> values) : Shape(values.size()) {
    std::ranges::copy(values, data());
  }
  Shape(const std::vector<int64_t>& values) : Shape(std::span(values)) {}

  int64_t size() const { return size_; }
  int64_t* data() { return size_ > kInline ? many_.data() : few_; }
  const int64_t* data() const { return size_ > kInline ? many_.data() : few_; }
  int64_t* begin() { return data(); }
  int64_t* end() { return data() + size_; }
  const int64_t* begin() const { return data(); }
  const int64_t* end() const { return data() + size_; }
  // Negative positions count from the end.
  int64_t& operator[](int64_t d) { return data()[d < 0 ? d + size_ : d]; }
  int64_t operator[](int64_t d) const { return data()[d < 0 ? d + size_ : d]; }
  OUT_OF_LINE bool operator==(const Shape& other) const { return std::ranges::equal(*this, other); }

  OUT_OF_LINE void insert(int64_t place, int64_t value) {
    Shape longer(size_ + 1, value);
    std::copy(begin(), begin() + place, longer.data());
    std::copy(begin() + place, end(), longer.data() + place + 1);
    *this = std::move(longer);
  }
  void push_back(int64_t value) { insert(size_, value); }
  void pop_back() { *this = Shape(std::span(begin(), size_ - 1)); }

 private:
  static constexpr int64_t kInline = 5;
  int64_t size_ = 0;
  int64_t few_[kInline] = {};
  std::vector<int64_t> many_;
};

OUT_OF_LINE int64_t numel(const Shape& shape) {
  if (std::ranges::count(shape, 0)) return 0;
  int64_t total = 1;
  for (int64_t size : shape) {
    require(size > 0 && !__builtin_mul_overflow(total, size, &total), "a size is out of range");
  }
  return total;
}

inline int64_t size_at(const Shape& shape, int64_t dim) {
  return -dim > shape.size() ? 1 : shape[dim];
}

OUT_OF_LINE Shape resized(Shape shape, int64_t dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

// Widens `shape` so that `other` broadcasts to it. Dimension `skip` of `other` is ignored.
OUT_OF_LINE void broadcast_into(Shape& shape, const Shape& other, int64_t skip = 0) {
  if (other.size() > shape.size()) {
    Shape padded(other.size(), 1);
    std::ranges::copy(shape, padded.data() + other.size() - shape.size());
    shape = std::move(padded);
  }
  for (int64_t d = -other.size(); d < 0; ++d) {
    if (d == skip || other[d] == 1) continue;
    require(shape[d] == 1 || shape[d] == other[d], "the operands' shapes do not broadcast");
    shape[d] = other[d];
  }
}

}  // namespace paddle_ops
