// Softmax and logsumexp within groups. Each group is shifted by its max, which keeps exp in range.
#include "core/exp_log.h"
#include "ops/groups.h"

namespace paddle_ops {
namespace {

template <class T>
struct ZeroIfMasked {
  ELEMENTWISE void operator()(T& out, T x) const { out = x == -Format<T>::kInfinity ? 0 : x; }
};

// Members at +inf have the power 1, like any that equal their max.
template <class T>
struct Power {
  ELEMENTWISE T operator()(T x, T shift) const {
    return exponential(either(x == shift, T(0), x - shift));
  }
};

// A sum is at least 1, unless its group is all -inf.
template <class T>
struct ShareOfSum {
  ELEMENTWISE T operator()(T power, T sum) const { return power / (sum < 1 ? 1 : sum); }
};

template <class T>
struct ShiftedLog {
  ELEMENTWISE void operator()(T& out, T sum, T shift) const { out = logarithm(sum) + shift; }
};

Groups segments_of(const Buffer& x, const Tensor& index, int64_t axis, int64_t size) {
  require(size >= 0, "a size is out of range");
  const Groups groups(input(index), axis, resized(x.sizes, dim_of(axis, x.rank()), size), {x.sizes},
                      false);
  require(groups.members == x.sizes, "index does not have an id for each member");
  return groups;
}

// Writes exp(x - shift) and its sum in each group. Returns the groups' shifts.
template <class T>
Buffer sum_powers(const Array& powers, const Buffer& sums, const Array& x, const Groups& groups) {
  const Buffer shifts = filled(groups.cells, Max<T>::identity());
  accumulate<Max<T>>(Itself<T>{}, {through(shifts, inspected(groups.index)), x});
  map(ZeroIfMasked<T>{}, {shifts, shifts});
  map(Store<T, Power<T>>{}, {powers, x, through(shifts, groups.index)});
  scatter(sums, Zero(sizeof(T)), groups, powers, {Reduce::kAdd});
  return shifts;
}

Tensor softmax(const Tensor& x_, const Tensor& index, int64_t axis, int64_t size) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_);
  const Groups groups = segments_of(x, index, axis, size);
  const Buffer out = output(x.sizes, x_.scalar_type());
  dispatch_some(x_.scalar_type(), [&]<std::floating_point T>() {
    const Buffer sums = output(groups.cells, x_.scalar_type());
    sum_powers<T>(out, sums, x, groups);
    map(Store<T, ShareOfSum<T>>{}, {out, out, through(sums, groups.index)});
  });
  return out.tensor;
}

Tensor logsumexp(const Tensor& x_, const Tensor& index, int64_t axis, int64_t size) {
  const DeviceScope scope(x_);
  const Buffer x = input(x_);
  const Groups groups = segments_of(x, index, axis, size);
  const Buffer out = output(groups.cells, x_.scalar_type());
  dispatch_some(x_.scalar_type(), [&]<std::floating_point T>() {
    const Buffer shifts = sum_powers<T>(scratch(x.sizes, sizeof(T)), out, x, groups);
    map(ShiftedLog<T>{}, {out, out, shifts});
  });
  return out.tensor;
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("segment_softmax", TORCH_BOX(&softmax));
  m.impl("segment_logsumexp", TORCH_BOX(&logsumexp));
}

}  // namespace paddle_ops
