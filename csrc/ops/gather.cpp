#include "ops/groups.h"

namespace paddle_ops {
namespace {

Tensor gather(const Tensor& x_, const Tensor& index, int64_t axis, const MaybeTensor&) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_);
  const Groups groups(input(index), axis, x.sizes);
  const Buffer out = output(groups.members, x_.scalar_type());
  copy(out, through(with_whole_rows(x, groups.index), groups.index));
  return out.tensor;
}

void gather_into(const Tensor& out_, const Tensor& x_, const Tensor& index, int64_t axis,
                 const MaybeTensor&) {
  const DeviceScope scope(out_);
  const Buffer out = target(out_, Groups(input(index), axis, input(x_).sizes).members, input(x_));
  const Buffer x = apart_from(out, input(x_));
  const Groups groups(apart_from(out, input(index)), axis, x.sizes);
  check(groups.index);
  copy(out, through(with_whole_rows(x, groups.index), groups.index));
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("gather", TORCH_BOX(&gather));
  m.impl("gather_into", TORCH_BOX(&gather_into));
}

}  // namespace paddle_ops
