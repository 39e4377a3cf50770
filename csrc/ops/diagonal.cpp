#include "ops/tensors.h"

namespace paddle_ops {
namespace {

// The diagonal becomes the last dimension.
Array diagonal(const Array& x, int64_t offset, int64_t dim1, int64_t dim2) {
  require(dim1 != dim2, "the two axes are the same");
  offset = std::clamp(offset, -x.size(dim1), x.size(dim2));
  const int64_t row = std::max<int64_t>(-offset, 0), col = std::max<int64_t>(offset, 0);
  Array result{x.data + row * x.stride(dim1) + col * x.stride(dim2), x.width, {}, {}};
  for (int64_t d = -x.rank(); d < 0; ++d) {
    if (d == dim1 || d == dim2) continue;
    result.sizes.push_back(x.size(d));
    result.strides.push_back(x.stride(d));
  }
  result.sizes.push_back(std::min(x.size(dim1) - row, x.size(dim2) - col));
  result.strides.push_back(x.stride(dim1) + x.stride(dim2));
  return result;
}

Tensor diagonal_scatter(const Tensor& x_, const Tensor& y_, int64_t offset, int64_t axis1,
                        int64_t axis2) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_), y = input_like(y_, x);
  const Buffer out = output_like(x.sizes, x_.scalar_type(), {&x});
  const Array line = diagonal(out, offset, dim_of(axis1, x.rank()), dim_of(axis2, x.rank()));
  require_broadcasts(y, line.sizes);
  copy(out, x);
  copy(line, y);
  return out.tensor;
}

}  // namespace

REGISTER_KERNELS(m) { m.impl("diagonal_scatter", TORCH_BOX(&diagonal_scatter)); }

}  // namespace paddle_ops
