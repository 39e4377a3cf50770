#include "ops/groups.h"

namespace paddle_ops {
namespace {

// A plan is one tensor: the offsets, and then the order, the other ids, or both.
Sorted parts_of(const Array& plan, int64_t groups, int64_t members, bool order, bool others) {
  const auto part = [&](bool present, int64_t start, int64_t length) {
    return contiguous_array(present ? plan.data + start * plan.width : nullptr, plan.width,
                            Shape(1, length));
  };
  return {part(true, 0, groups + 2), part(order, groups + 2, members),
          part(others, groups + 2 + order * members, members)};
}

int64_t plan_length(int64_t groups, int64_t members, int64_t entries) {
  require(groups >= 0 && groups < INT64_MAX / 4 && members < INT64_MAX / 4,
          "a size is out of range");
  return groups + 2 + entries * members;
}

template <class Count, class Position>
struct Difference {
  ELEMENTWISE void operator()(Count& out, Position end, Position start) const { out = end - start; }
};

template <class T>
struct ZeroIf {
  ELEMENTWISE void operator()(T& out, T x, uint8_t flag) const { out = either(flag, T{}, x); }
};

Tensor sort_ids(const Tensor& ids_, int64_t size, const MaybeTensor& others_,
                const MaybeTensor& padding_, ScalarType dtype, bool signed_ids) {
  const DeviceScope scope(ids_);
  require(ids_.dim() == 1 && !(signed_ids && padding_),
          "ids are 1-D, and not signed beside padding");
  const Index index = make_index(input(ids_), 0, Shape(1, size), signed_ids);
  const int64_t members = index.length();
  const std::optional<Buffer> padding = padding_of(padding_, -1, index.ids.sizes);
  std::optional<Index> others;
  if (others_) {
    others = make_index(input(*others_), 0, Shape(1, 0), false);
    require(others->length() == members, "others needs an id for each member");
  }
  require(dtype == ScalarType::Long ||
              (dtype == ScalarType::Int && std::max(size, members) < INT32_MAX),
          "the plan's dtype is int32 where that is wide enough, or int64");
  const Buffer plan = output(Shape(1, plan_length(size, members, 1 + bool(others))), dtype);
  sort(parts_of(plan, size, members, true, bool(others)), index, others ? &others->ids : nullptr,
       padding ? &*padding : nullptr);
  return plan.tensor;
}

// Whether a fold of rows this long would sort these ids, so that a plan is worth handing on.
bool would_sort(const Tensor& ids, int64_t size, int64_t row, bool gathers) {
  const DeviceScope scope(ids);
  const Groups groups(input(ids), 0, std::vector{size, row});
  return groups.wants_sort(gathers) && !ascends(groups.index);
}

}  // namespace

Index make_index(const Buffer& ids, int64_t axis, const Shape& array, bool signed_ids,
                 const char* name) {
  const ScalarType dtype = ids.tensor.scalar_type();
  require(dtype == ScalarType::Int || dtype == ScalarType::Long, "index must be int32 or int64");
  const int64_t rank = array.size(), dim = dim_of(axis, rank);
  Index index{ids, dim, array[dim], signed_ids ? array[dim] : 0, name};
  if (ids.rank() == 1 && rank > 1) {
    index.ids.sizes = resized(Shape(rank, 1), dim, ids.sizes[0]);
    index.ids.strides = resized(Shape(rank, 0), dim, ids.strides[0]);
  }
  require(index.ids.rank() == rank, "index must be 1-D or have the array's rank");
  return index;
}

Buffer with_whole_rows(const Buffer& source, const Index& index) {
  const bool takes_rows = index.dim < -1 && index.ids.size(-1) == 1;
  const int64_t stride = source.stride(-1);
  const bool interleaves = stride >= 64 && stride > source.stride(index.dim);
  const int64_t reads_to_pay = interleaves ? 1 : 4;
  const bool pays = stride > source.width && index.length() / reads_to_pay >= index.size;
  return takes_rows && pays ? copy_of(source) : source;
}

std::optional<Buffer> as_lines(const Array& members, const Index& index) {
  constexpr int64_t kSpread = 32, kLongLine = 64;  // bytes from member to member; members
  const bool is_spread = members.stride(-1) >= kSpread && members.size(-1) >= kLongLine;
  if (!kCanLook || index.dim != -1 || !is_spread) return {};
  const Array distinct = members.distinct();
  if (numel(distinct.sizes) == members.size(-1)) return {};  // a single line gains nothing
  Buffer lines = scratch(distinct.sizes, members.width);
  copy(lines, distinct);
  lines.sizes = members.sizes;
  for (int64_t d = -members.rank(); d < 0; ++d) lines.strides[d] *= members.stride(d) != 0;
  return lines;
}

std::optional<Buffer> padding_of(const MaybeTensor& padding, int64_t dim, const Shape& members) {
  if (!padding) return {};
  Buffer flags = input(*padding);
  require(
      padding->scalar_type() == ScalarType::Bool && flags.sizes == Shape(1, size_at(members, dim)),
      "padding needs a bool for each member");
  flags.sizes = resized(Shape(-dim, 1), dim, flags.sizes[0]);
  flags.strides = resized(Shape(-dim, 0), dim, flags.strides[0]);
  return flags;
}

void clear_padding(const Array& members, const std::optional<Buffer>& padding) {
  if (!padding) return;
  const Array raw{members.data, members.width, members.sizes, members.strides};
  dispatch_width(raw.width, [&]<class T>() { map(ZeroIf<T>{}, {raw, raw, *padding}); });
}

Groups::Groups(const Buffer& ids, int64_t axis, const Shape& array,
               std::initializer_list<Shape> others, IdKind kind)
    : index(make_index(ids, axis, array, kind == IdKind::kSigned)),
      members(index.ids.sizes),
      owner_(ids.tensor) {
  const int64_t rank = array.size(), dim = index.dim;
  broadcast_into(members, array, dim);
  for (const Shape& other : others) broadcast_into(members, other, dim);
  require(members.size() == rank, "an operand has more dimensions than the array");
  for (const Shape& other : others) require_broadcasts(other, members);
  cells = resized(members, dim, index.size);
  // Ids that are expanded off the axis are as good as broadcast ones, and cheaper to count.
  index.ids.sizes = resized(index.ids.distinct().sizes, dim, index.length());
  if (is_empty() && kind != IdKind::kPadded) check(index);  // no loop will
}

void Groups::adopt(const MaybeTensor& plan_tensor) {
  if (!plan_tensor || is_empty()) return;
  const Index all = make_index(input(*plan_tensor), 0, Shape(1, 0), false);
  const int64_t length = index.length();
  const bool has_others = all.length() == plan_length(index.size, length, 2);
  require(index.is_line() && all.ids.strides[0] == all.ids.width &&
              (has_others || all.length() == plan_length(index.size, length, 1)),
          "the plan is not one of this index");
  plan_ = plan_tensor;
  sorted_ = parts_of(all.ids, index.size, length, true, has_others);
  check(*sorted_, length);
}

int64_t Groups::row() const {
  int64_t elements = 1;
  for (int64_t d = index.dim + 1; d < 0; ++d) elements *= members[d];
  return elements;
}

bool Groups::may_sort(bool gathers) const {
  // Calls with less than both of these are done before a sort has been set up.
  constexpr int64_t kFewMembers = 256, kFewElements = 1 << 17;
  const bool is_small = index.length() < kFewMembers && numel(members) < kFewElements;
  // On the CPU, long rows stream in any order, and with so few members a cell is seldom read twice.
  if (kCanLook && !gathers && row() >= 256 && index.length() / 4 < index.size) return false;
  return !sorted_ && !is_slab_ && !is_small && !is_empty() && !is_sparse() && index.is_line() &&
         index.ids.stride(index.dim) != 0;
}

void Groups::sort_if_it_pays(const Index* other, int64_t by_position) {
  const bool gathers = other && by_position < numel(members);
  if (!may_sort(gathers) || (other && !(other->is_line() && other->length() == index.length())))
    return;
  // Below this, finding the groups of ids that ascend saves less than it costs.
  constexpr int64_t kFewElements = 1 << 14;
  // In short groups of single elements, the mispredicted end of each costs more than is saved.
  constexpr int64_t kShortGroup = 16;
  const bool is_short = row() == 1 && index.length() / kShortGroup < index.size;
  const bool in_order = numel(members) >= kFewElements && !is_short && ascends(index);
  if (!in_order && !sorting_pays(index, row(), gathers)) return;
  // Placing a second array costs more than reading the other ids through the order.
  const bool others = !in_order && other && !by_position, order = !in_order && !others;
  const int64_t length = index.length();
  const bool is_narrow = std::max({length, index.size, other ? other->size : 0}) < INT32_MAX;
  const Buffer plan =
      scratch(Shape(1, plan_length(index.size, length, order + others)), is_narrow ? 4 : 8);
  plan_ = plan.tensor;
  sorted_ = parts_of(plan, index.size, length, order, others);
  const Array other_ids = others ? other->line() : Array();
  sort(*sorted_, index, others ? &other_ids : nullptr, nullptr);
}

Buffer Groups::sizes(int64_t width) const {
  const Buffer counts = scratch(id_cells(), width);
  const auto run = [&]<class Count>() {
    if (!sorted_) {
      copy(counts, Constant<Count>(0));
      return accumulate<Add<Count>>(Itself<Count>{}, {through(counts, index), Constant<Count>(1)});
    }
    const int64_t groups = numel(counts.sizes);
    const Array line = contiguous_array(counts.data, width, Shape(1, groups));
    const Array starts = sorted_->offsets.narrowed(-1, first_, groups);
    const Array ends = sorted_->offsets.narrowed(-1, first_ + 1, groups);
    starts.width == 4 ? map(Difference<Count, int32_t>{}, {line, ends, starts})
                      : map(Difference<Count, int64_t>{}, {line, ends, starts});
  };
  width == 4 ? run.operator()<int32_t>() : run.operator()<int64_t>();
  return counts;
}

void Groups::in_sorted_slabs(const Work& f) const {
  if (!sorted_ || is_slab_) return f(*this, {});
  for_each_slab(index, *sorted_, numel(members) / index.length(), [&](const Slab& slab) {
    Groups part = *this;
    part.is_slab_ = true;
    if (slab.dim) part.first_ = slab.start, part.cells[slab.dim] = slab.length;
    f(part, slab);
  });
}

void Groups::in_slabs(const Work& f) const {
  if (sorted_ || is_sparse() || is_empty()) return f(*this, {});
  // Cutting the rows that ids stand for would only repeat the work on the ids.
  Shape may_cut(cells.size(), 1);
  for (int64_t d = index.dim; d < 0; ++d) may_cut[d] = d > index.dim && index.ids.size(d) != 1;
  for_each_slab(cells, may_cut, [&](const Slab& slab) {
    if (!slab.dim) return f(*this, slab);
    Groups part = *this;
    part.is_slab_ = true;
    part.index.ids = slab(index.ids);
    part.members[slab.dim] = part.cells[slab.dim] = slab.length;
    f(part, slab);
  });
}

REGISTER_KERNELS(m) {
  m.impl("sort_ids", TORCH_BOX(&sort_ids));
  m.impl("_would_sort", TORCH_BOX(&would_sort));
}

}  // namespace paddle_ops
