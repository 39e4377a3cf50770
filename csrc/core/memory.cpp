#include "core/memory.h"

#include "core/scalars.h"
// From csrc/cpu or csrc/cuda, whichever library this is.
#include "device.h"

namespace paddle_ops {
namespace {

Buffer describe(const Tensor& tensor, const void* data) {
  require(is_on_this_device(tensor), "the operands are on different devices");
  const auto sizes = tensor.sizes(), strides = tensor.strides();
  Buffer buffer{{static_cast<char*>(const_cast<void*>(data)), int64_t(tensor.element_size()),
                 Shape(std::span(sizes)), Shape(std::span(strides))},
                tensor};
  // Where a size is 1 or less, the stride is arbitrary and must not overflow.
  for (int64_t d = 0; d < buffer.rank(); ++d) {
    buffer.strides[d] = sizes[d] > 1 ? uint64_t(strides[d]) * buffer.width : 0;
  }
  require(data || numel(buffer.sizes) == 0, "a tensor has no memory");
  return buffer;
}

}  // namespace

Buffer input(const Tensor& tensor) { return describe(tensor, tensor.const_data_ptr()); }

Buffer allocate(const Shape& shape, const Shape& strides, ScalarType dtype, bool sparse) {
  const int64_t count = numel(shape);
  const int32_t code = torch::stable::detail::to<int32_t>(torch::stable::detail::from(dtype));
  AtenTensorHandle handle;
  if (aoti_torch_empty_strided(shape.size(), shape.data(), strides.data(), code, device_type(),
                               device_index(), &handle)) {
    throw std::runtime_error("cannot allocate a tensor of " + std::to_string(count) + " elements");
  }
  const Tensor tensor(handle);
  Buffer buffer = describe(tensor, tensor.mutable_data_ptr());
  if (!sparse) prepare_pages(buffer.data, count * buffer.width);
  return buffer;
}

Buffer output(const Shape& shape, ScalarType dtype) {
  return allocate(shape, contiguous_array(nullptr, 1, shape).strides, dtype);
}

Buffer scratch(const Shape& shape, int64_t width, bool sparse) {
  if (width == kWidest) {  // no dtype is so wide
    Shape halves = shape;
    halves.push_back(2);
    const Buffer memory = scratch(halves, kWidest / 2, sparse);
    return {contiguous_array(memory.data, width, shape), memory.tensor};
  }
  const ScalarType dtype = width == 1   ? ScalarType::Byte
                           : width == 2 ? ScalarType::Short
                           : width == 4 ? ScalarType::Int
                           : width == 8 ? ScalarType::Long
                                        : ScalarType::ComplexDouble;
  return allocate(shape, contiguous_array(nullptr, 1, shape).strides, dtype, sparse);
}

}  // namespace paddle_ops
