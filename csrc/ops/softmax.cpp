// Softmax and logsumexp within groups. Each group is shifted by its max, which keeps exp in range.
// On sorted groups, all the passes over a slab run while it is in cache.
#include "core/exp_log.h"
#include "ops/message.h"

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
struct Weight {
  ELEMENTWISE T operator()(T x, T shift, T sum) const {
    return ShareOfSum<T>{}(Power<T>{}(x, shift), sum);
  }
};

template <class T>
struct ShiftedLog {
  ELEMENTWISE void operator()(T& out, T sum, T shift) const { out = logarithm(sum) + shift; }
};

// Terms of the gradients, from the weights or else from the logits.

template <class T>
struct Centred {
  ELEMENTWISE T operator()(T grad, T mean, T weight) const {
    return AbsorbingProduct<T>{}(grad - mean, weight);
  }
};

template <class T>
struct TimesWeight {
  ELEMENTWISE T operator()(T grad, T x, T shift, T sum) const {
    return AbsorbingProduct<T>{}(grad, Weight<T>{}(x, shift, sum));
  }
};

template <class T>
struct CentredTimesWeight {
  ELEMENTWISE T operator()(T grad, T mean, T x, T shift, T sum) const {
    return TimesWeight<T>{}(grad - mean, x, shift, sum);
  }
};

// One call on logits, or on weights.
struct Segments {
  Segments(const Tensor& members, const Tensor& index, int64_t axis, int64_t size,
           const MaybeTensor& plan, const MaybeTensor& padding_)
      : x(as_arithmetic(input(members))),
        dtype(arithmetic_dtype(members.scalar_type())),
        groups(input(index), axis, cells_of(x.sizes, axis, size), {x.sizes},
               unsigned_ids(plan, padding_)),
        padding(padding_of(padding_, groups.index.dim, x.sizes)) {
    require(groups.members == x.sizes, "index does not have an id for each member");
    // On the CPU, several passes over short rows are quicker in the order in which they lie.
    if (padding || !kCanLook || groups.wants_sort(/*gathers=*/false)) groups.adopt(plan);
    groups.sort_if_it_pays();
  }

  static Shape cells_of(const Shape& members, int64_t axis, int64_t size) {
    require(size >= 0, "a size is out of range");
    return resized(members, dim_of(axis, members.size()), size);
  }

  Buffer cells() const { return output(groups.cells, dtype); }
  Operand own(const Array& cells) const { return through(cells, groups.index); }

  // Calls f.operator()<T>(slab, cut), and returns a result for each member.
  template <class F>
  Tensor for_members(const Buffer& out, const F& f) const {
    dispatch_some(dtype, [&]<std::floating_point T>() {
      if (groups.is_empty()) return;
      groups.in_sorted_slabs(
          [&](const Groups& slab, const Slab& cut) { f.template operator()<T>(slab, cut); });
    });
    clear_padding(out, padding);
    return out.tensor;
  }

  template <class T>
  void find_shifts(const Groups& slab, const Array& shifts) const {
    const Constant<T> lowest(Max<T>::identity());
    if (!slab.is_sorted()) copy(shifts, lowest);
    slab.fold<Max<T>>(Itself<T>{}, shifts, &lowest, x);
    map(ZeroIfMasked<T>{}, {shifts, shifts});
  }

  template <class T, class Term, class... Inputs>
  void add(const Groups& slab, const Array& sums, const Term& term, const Inputs&... inputs) const {
    scatter(dtype, sums, Zero(sizeof(T)), slab, members_of<T, Uses::kSums>(term, inputs...),
            {Reduce::kAdd});
  }

  // The shifts and the sums of the powers, without storing those.
  template <class T>
  void normalise(const Groups& slab, const Slab& cut, const Array& shifts,
                 const Array& sums) const {
    find_shifts<T>(slab, cut(shifts));
    add<T>(slab, cut(sums), Power<T>{}, x, own(shifts));
  }

  const Buffer x;
  const ScalarType dtype;
  Groups groups;
  const std::optional<Buffer> padding;
};

Tensor softmax(const Tensor& x_, const Tensor& index, int64_t axis, int64_t size,
               const MaybeTensor& plan, const MaybeTensor& padding) {
  const DeviceScope scope(x_);
  const Segments s(x_, index, axis, size, plan, padding);
  const Buffer out = as_arithmetic(output(s.x.sizes, x_.scalar_type()));
  const Buffer shifts = s.cells(), sums = s.cells();
  return s.for_members(out, [&]<class T>(const Groups& slab, const Slab& cut) {
    if (out.stored != Stored::kAsIs) {  // where the powers would be rounded
      s.normalise<T>(slab, cut, shifts, sums);
      return slab.map_members(Store<T, Weight<T>>{}, {out, s.x, s.own(shifts), s.own(sums)});
    }
    s.find_shifts<T>(slab, cut(shifts));
    slab.map_members(Store<T, Power<T>>{}, {out, s.x, s.own(shifts)});
    s.add<T>(slab, cut(sums), Itself<T>{}, out);
    slab.map_members(Store<T, ShareOfSum<T>>{}, {out, out, s.own(sums)});
  });
}

Tensor logsumexp(const Tensor& x_, const Tensor& index, int64_t axis, int64_t size,
                 const MaybeTensor& plan, const MaybeTensor& padding) {
  const DeviceScope scope(x_);
  const Segments s(x_, index, axis, size, plan, padding);
  const Buffer out = as_arithmetic(output(s.groups.cells, x_.scalar_type()));
  const Buffer shifts = s.cells(), sums = s.cells();
  dispatch_some(s.dtype, [&]<std::floating_point T>() {
    if (numel(out.sizes) == 0) return;
    s.groups.in_sorted_slabs([&](const Groups& slab, const Slab& cut) {
      s.normalise<T>(slab, cut, shifts, sums);
      map(ShiftedLog<T>{}, {cut(out), cut(sums), cut(shifts)});
    });
  });
  return out.tensor;
}

// The gradient of the logits in one go, for a backward that is not itself differentiated. `at` says
// what x is: "weights" or "logits" of a softmax, or those of "logsumexp".
Tensor softmax_gradient(const Tensor& grad_, const Tensor& x_, const Tensor& index, int64_t axis,
                        int64_t size, const MaybeTensor& plan, const MaybeTensor& padding,
                        Text at_) {
  const std::string at = take(at_);
  const DeviceScope scope(x_);
  const Segments s(x_, index, axis, size, plan, padding);
  const Buffer grad = as_arithmetic(input_like(grad_, s.x));
  require(at == "weights" || at == "logits" || at == "logsumexp", "what x is, is unknown");
  require(grad.sizes == (at == "logsumexp" ? s.groups.cells : s.x.sizes),
          "grad does not have the result's shape");
  const Buffer out = as_arithmetic(output(s.x.sizes, x_.scalar_type()));
  const Buffer means = s.cells(), shifts = s.cells(), sums = s.cells();
  return s.for_members(out, [&]<class T>(const Groups& slab, const Slab& cut) {
    if (at == "weights") {
      s.add<T>(slab, cut(means), AbsorbingProduct<T>{}, grad, s.x);
      return slab.map_members(Store<T, Centred<T>>{}, {out, grad, s.own(means), s.x});
    }
    s.normalise<T>(slab, cut, shifts, sums);
    if (at == "logsumexp") {
      return slab.map_members(Store<T, TimesWeight<T>>{},
                              {out, s.own(grad), s.x, s.own(shifts), s.own(sums)});
    }
    s.add<T>(slab, cut(means), TimesWeight<T>{}, grad, s.x, s.own(shifts), s.own(sums));
    slab.map_members(Store<T, CentredTimesWeight<T>>{},
                     {out, grad, s.own(means), s.x, s.own(shifts), s.own(sums)});
  });
}

}  // namespace

REGISTER_KERNELS(m) {
  m.impl("segment_softmax", TORCH_BOX(&softmax));
  m.impl("segment_logsumexp", TORCH_BOX(&logsumexp));
  m.impl("softmax_gradient", TORCH_BOX(&softmax_gradient));
}

}  // namespace paddle_ops
