#include "ops/tensors.h"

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

// `strides` are in elements.
Buffer allocate(const Shape& shape, const Shape& strides, ScalarType dtype, bool sparse = false) {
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

bool has_no_gaps(const Array& array) {
  std::vector<std::pair<int64_t, int64_t>> dims;
  for (int64_t d = -array.rank(); d < 0; ++d) {
    if (array.size(d) != 1) dims.emplace_back(array.stride(d), array.size(d));
  }
  std::ranges::sort(dims);
  int64_t expected = array.width;
  for (const auto& [stride, size] : dims) {
    if (stride != expected) return false;
    expected *= size;
  }
  return true;
}

const char* end_of(const Array& array) {
  if (numel(array.sizes) == 0) return array.data;
  const char* end = array.data + array.width;
  for (int64_t d = -array.rank(); d < 0; ++d) end += (array.size(d) - 1) * array.stride(d);
  return end;
}

}  // namespace

std::string take(Text text) {
  const char* characters;
  TORCH_ERROR_CODE_CHECK(torch_string_c_str(text, &characters));
  std::string result(characters);
  TORCH_ERROR_CODE_CHECK(torch_delete_string(text));
  return result;
}

Buffer input(const Tensor& tensor) { return describe(tensor, tensor.const_data_ptr()); }

Buffer input_like(const Tensor& tensor, const Buffer& other) {
  require(tensor.scalar_type() == other.tensor.scalar_type(), "the operands' dtypes differ");
  return input(tensor);
}

Buffer target(const Tensor& tensor, const Shape& shape, const Buffer& like) {
  tensor.mutable_data_ptr();  // gives a copy-on-write tensor memory of its own
  Buffer out = input_like(tensor, like);
  require(out.sizes == shape, "out does not have the result's shape");
  for (int64_t d = -out.rank(); d < 0 && numel(shape); ++d) {
    require(out.size(d) == 1 || out.stride(d) != 0, "out overlaps itself");
  }
  return out;
}

Buffer copy_of(const Buffer& source) {
  const Array distinct = source.distinct();
  Buffer result = output(distinct.sizes, source.tensor.scalar_type());
  copy(result, distinct);
  result.sizes = source.sizes;
  return result;
}

Buffer apart_from(const Array& out, Buffer source) {
  return source.data >= end_of(out) || out.data >= end_of(source) ? source : copy_of(source);
}

Buffer output(const Shape& shape, ScalarType dtype) {
  return allocate(shape, contiguous_array(nullptr, 1, shape).strides, dtype);
}

Buffer output_like(const Shape& shape, ScalarType dtype,
                   std::initializer_list<const Array*> models) {
  Shape strides = contiguous_array(nullptr, 1, shape).strides;
  for (const Array* model : models) {
    if (model->sizes != shape || numel(shape) == 0 || !has_no_gaps(*model)) continue;
    for (int64_t d = 0; d < shape.size(); ++d) {
      if (shape[d] != 1) strides[d] = model->strides[d] / model->width;
    }
    break;
  }
  return allocate(shape, strides, dtype);
}

Buffer no_output(ScalarType dtype) { return output(Shape(1, 0), dtype); }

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

void require_broadcasts(const Shape& from, const Shape& to) {
  bool fits = from.size() <= to.size();
  for (int64_t d = -from.size(); d < 0; ++d) fits &= from[d] == 1 || from[d] == size_at(to, d);
  require(fits, "an operand does not broadcast to the shape that it needs");
}

int64_t dim_of(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) {
    throw std::out_of_range("axis " + std::to_string(axis) + " is out of range for " +
                            std::to_string(rank) + " dimensions");
  }
  return axis < 0 ? axis : axis - rank;
}

Reduce parse_reduce(const std::string& name, ScalarType dtype) {
  const bool logical = dtype == ScalarType::Bool;
  if (name == "add") return logical ? Reduce::kMax : Reduce::kAdd;
  if (name == "mul") return logical ? Reduce::kMin : Reduce::kMul;
  if (name == "amax") return Reduce::kMax;
  if (name == "amin") return Reduce::kMin;
  if (name == "assign") return Reduce::kAssign;
  if (name == "all") return Reduce::kAll;
  if (name == "any") return Reduce::kAny;
  require(name == "mean", "the reduction is unknown");
  require(!logical, "bool has no mean");
  return Reduce::kMean;
}

}  // namespace paddle_ops
