#include "ops/tensors.h"

namespace paddle_ops {
namespace {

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
