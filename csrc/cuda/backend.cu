// The parts of the CUDA back end that do not depend on a formula.
#include <dlfcn.h>

#include "cuda/backend.h"

namespace paddle_ops {
namespace cuda {
namespace {

// A plan of the first operand of a nest, and its ids.
Nest first_operand(const Nest& nest) {
  Nest result = nest;
  const int by = nest.slot[0].by;
  result.operands = 1;
  result.slots = 2;
  result.slot[0].by = 1;
  result.slot[1] = nest.slot[by];
  for (Nest::Dim& dim : result.dims) dim.stride[1] = dim.stride[by];
  return result;
}

struct MakeKey {
  Plan<1> plan;
  int64_t folded;  // rows in a line
  uint64_t* keys;
  int64_t* rows;

  DEVICE void operator()(int64_t row) const {
    keys[row] = row / folded * plan.ids[0].size + plan.position(0, plan.moved({}, 1, row));
    rows[row] = row;
  }
};

struct CheckId {
  Plan<1> plan;
  DEVICE void operator()(int64_t item) const { plan.position(0, plan.moved({}, 0, item)); }
};

struct Enumerate {
  int64_t* out;
  DEVICE void operator()(int64_t i) const { out[i] = i; }
};

// Operands: the cell's last position so far, and this member's.
struct RaiseLast {
  Plan<2> plan;
  DEVICE void operator()(int64_t item) const {
    const Place<2> place = plan.resolved(plan.moved({}, 0, item));
    int64_t* const last = &plan.element<0, int64_t>(place);
    const int64_t position = plan.element<1, int64_t>(place);
    if (*static_cast<volatile int64_t*>(last) < position) atomic_max(last, position);
  }
};

// Operands: the cell, the value, the cell's last position, and this member's.
template <class T>
struct WriteIfLast {
  Plan<4> plan;
  DEVICE void operator()(int64_t item) const {
    const Place<4> place = plan.resolved(plan.moved({}, 0, item));
    if (plan.element<2, int64_t>(place) != plan.element<3, int64_t>(place)) return;
    plan.store<0>(place, plan.load<1, T>(place));
  }
};

// Where the members of a cell have one value, it does not matter which of them writes last.
void write_any(Operand to, Operand from) {
  dispatch_width(to.array->width, [&]<class T>() { map(Convert<T, T>{}, {to, from}); });
}

int64_t count_rows(const Nest& nest) { return rows_and_columns<1>(first_operand(nest)).items[1]; }

}  // namespace

Scratch::Scratch(int64_t bytes) {
  const auto buffer = std::make_shared<Buffer>(scratch(Shape(1, bytes), 1));
  owner_ = buffer;
  data_ = buffer->data;
}

SortedRows::SortedRows(const Nest& nest)
    : count_(count_rows(nest)), keys_(count_ * 8), rows_(count_ * 8) {
  MakeKey make{rows_and_columns<1>(first_operand(nest)), 1, keys_.as<uint64_t>(),
               rows_.as<int64_t>()};
  for (const Nest::Dim& dim : nest.dims) make.folded *= dim.folded() ? dim.size : 1;
  const int64_t size = make.plan.ids[0].size;
  if (size <= 1 || make.folded == 1) {  // they are in order already
    for_each(count_, make);
    return;
  }
  const Scratch keys(count_ * 8), rows(count_ * 8);
  make.keys = keys.as<uint64_t>();
  make.rows = rows.as<int64_t>();
  for_each(count_, make);
  sort_pairs(make.keys, keys_.as<uint64_t>(), make.rows, rows_.as<int64_t>(), count_,
             std::bit_width(uint64_t(count_ / make.folded * size - 1)));
}

bool prefers_sort(const Index& index, int64_t members) {
  // One cell needs no sort. Products along an axis come here, and must not vary from run to run.
  if (index.size == 1) return true;
  if (members < (1 << 16)) return false;  // launches would take longer than the work
  const bool long_rows = members / numel(index.ids.sizes) >= 32;
  return long_rows || index.length() / 64 > index.size;
}

bool wants_determinism() {
  // The stable interface has no such query. These are at::globalContext() and its method
  // deterministicAlgorithms(), looked up so that a torch without them costs only speed.
  static const auto context =
      reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "_ZN2at13globalContextEv"));
  static const auto is_on = reinterpret_cast<bool (*)(void*)>(
      dlsym(RTLD_DEFAULT, "_ZNK2at7Context23deterministicAlgorithmsEv"));
  return !context || !is_on || is_on(context());
}

}  // namespace cuda

void copy(const Array& to, Operand from) { cuda::write_any(to, from); }

void assign(const Array& out, const Index& index, const Array& values) {
  if (values.stride(index.dim) == 0) return cuda::write_any(through(out, index), values);
  // With so many cells for each member, a sort takes less memory than a position for each cell.
  constexpr int64_t kSparse = 8;
  if (index.size / kSparse > index.length()) {
    return dispatch_width(out.width,
                          [&]<class T>() { scan(Overwrite<T>{}, {through(out, index), values}); });
  }
  const Buffer last = scratch(resized(index.ids.sizes, index.dim, index.size), 8);
  const Buffer positions =
      scratch(resized(Shape(index.ids.rank(), 1), index.dim, index.length()), 8);
  enumerate(positions);
  cuda::write_any(through(last, index), Constant<int64_t>(-1));
  const Nest members(Operands{through(out, index), values, through(last, index), positions}, 1);
  if (members.numel == 0) return;
  // From the end, so that most members find a later one there already.
  const Index backwards = index.flipped();
  const cuda::Plan<2> ids(Nest(Operands{through(last, backwards), positions.flipped(index.dim)}, 1),
                          false);
  cuda::for_each(ids.items[0], cuda::RaiseLast{ids});
  const bool shares_position = !members.dims.empty() && members.dims[0].stride[3] == 0;
  const cuda::Plan<4> plan(members, shares_position);
  dispatch_width(out.width,
                 [&]<class T>() { cuda::for_each(plan.items[0], cuda::WriteIfLast<T>{plan}); });
}

void enumerate(const Array& out) {
  cuda::for_each(numel(out.sizes), cuda::Enumerate{reinterpret_cast<int64_t*>(out.data)});
}

void check(const Index& index) {
  const Constant<char> nothing(0);
  const Index each_once = index.distinct();
  const Nest nest(Operands{through(nothing, each_once)}, 0);
  if (nest.numel) cuda::for_each(nest.numel, cuda::CheckId{cuda::Plan<1>(nest, false)});
}

int64_t longest_sum(const Index& index, int64_t members) {
  // After a sort, a term meets at most a chunk's worth of additions on each of a few levels.
  return cuda::prefers_sort(index, members) ? std::min(index.length(), kShortSum) : index.length();
}

void prepare_pages(void*, int64_t) {}

void for_each_slab(const Shape&, const Shape&, const SlabWork& f) { f({}); }
void for_each_slab(const Index&, const Sorted&, int64_t, const SlabWork& f) { f({}); }

}  // namespace paddle_ops
