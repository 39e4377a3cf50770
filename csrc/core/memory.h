// Arrays in memory of torch's.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include "core/array.h"

namespace paddle_ops {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

// An array together with the tensor that keeps its memory alive.
struct Buffer : Array {
  Tensor tensor;

  Buffer(Array array, Tensor tensor) : Array(std::move(array)), tensor(std::move(tensor)) {}
  OUT_OF_LINE Buffer(const Buffer&) = default;
  OUT_OF_LINE Buffer(Buffer&&) = default;
  OUT_OF_LINE Buffer& operator=(const Buffer&) = default;
  OUT_OF_LINE Buffer& operator=(Buffer&&) = default;
  OUT_OF_LINE ~Buffer() = default;
};

// A tensor that is only read.
Buffer input(const Tensor& tensor);
// A new tensor, with `strides` in elements. With `sparse`, few of its elements will be touched.
Buffer allocate(const Shape& shape, const Shape& strides, ScalarType dtype, bool sparse = false);
// A new contiguous tensor.
Buffer output(const Shape& shape, ScalarType dtype);
// Contiguous working memory.
Buffer scratch(const Shape& shape, int64_t width, bool sparse = false);

}  // namespace paddle_ops
