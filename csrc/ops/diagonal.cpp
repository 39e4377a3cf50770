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
  const int64_t dim1 = dim_of(axis1, x.rank()), dim2 = dim_of(axis2, x.rank()), first = -x.rank();
  const Array line = diagonal(out, offset, dim1, dim2);
  require_broadcasts(y.sizes, line.sizes);
  // A slab of the batch at a time, so that its diagonals are written while it is in cache.
  Shape may_cut(x.rank(), 0);
  may_cut[first] = dim1 != first && dim2 != first && out.stride(first) >= out.stride(dim1);
  for_each_slab(x.sizes, may_cut, [&](const Slab& cut) {
    const Slab of_line{cut.dim ? first + 1 : 0, cut.start, cut.length};
    copy(cut(out), cut(x));
    copy(of_line(line), of_line(y));
  });
  return out.tensor;
}

}  // namespace

REGISTER_KERNELS(m) { m.impl("diagonal_scatter", TORCH_BOX(&diagonal_scatter)); }

}  // namespace paddle_ops
