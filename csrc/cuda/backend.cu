// The parts of core/engine.h that do not depend on a formula.
#include <dlfcn.h>

#include "cuda/backend.h"

namespace paddle_ops {
namespace cuda {
namespace {

struct CheckId {
  Plan<1> plan;
  DEVICE void operator()(int64_t item) const {
    plan.positions<0>(plan.moved<0>({}, Batch<int32_t, 1>{int32_t(item)}));
  }
};

struct Enumerate {
  int64_t* out;
  DEVICE void operator()(int64_t i) const { out[i] = i; }
};

// `last` is the position of the cell's last member, or -1.
template <class T>
struct IfAssigned {
  ELEMENTWISE void operator()(T& out, T value, T old, int64_t last) const {
    out = last < 0 ? old : value;
  }
};

// torch.are_deterministic_algorithms_enabled()
bool wants_determinism() {
  // The stable interface has no such query. These are at::globalContext() and its method
  // deterministicAlgorithms(), looked up so that a torch without them costs only speed.
  static const auto context =
      reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "_ZN2at13globalContextEv"));
  static const auto is_on = reinterpret_cast<bool (*)(void*)>(
      dlsym(RTLD_DEFAULT, "_ZNK2at7Context23deterministicAlgorithmsEv"));
  return !context || !is_on || is_on(context());
}

}  // namespace

bool sums_in_order(const Index& index, int64_t members) {
  // One cell needs no sort. Products along an axis come here, and must not vary from run to run.
  if (index.size == 1 || wants_determinism()) return true;
  if (members < (1 << 23)) return false;  // a sort's launches would take longer than the work
  return members / numel(index.ids.sizes) >= 16;
}

}  // namespace cuda

void copy(const Array& to, Operand from) {
  dispatch_width(to.width, [&]<class T>() { map(Convert<T, T>{}, {to, from}); });
}

void assign(const Array& out, const Index& index, const Array& values) {
  // With so many cells for each member, a sort costs less than a pass over the cells.
  constexpr int64_t kSparse = 4;
  const int64_t length = index.length();
  dispatch_width(out.width, [&]<class T>() {
    // Where the members of a cell have one value, it does not matter which of them writes last.
    if (values.stride(index.dim) == 0) return map(Convert<T, T>{}, {through(out, index), values});
    if (index.size / kSparse > length || length <= cuda::kScanChunk) {
      return scan(Overwrite<T>{}, {through(out, index), values});
    }
    const Buffer last = scratch(resized(index.ids.sizes, index.dim, index.size), 8);
    const Buffer positions = scratch(resized(Shape(index.ids.rank(), 1), index.dim, length), 8);
    enumerate(positions);
    copy(last, Constant<int64_t>(-1));
    accumulate<Max<int64_t>>(Itself<int64_t>{}, {through(last, index), positions});
    const Index winners{last, index.dim, length, /*wrap=*/length};
    map(cuda::IfAssigned<T>{}, {out, through(values, winners), out, last});
  });
}

void enumerate(const Array& out) {
  cuda::for_each(numel(out.sizes), cuda::Enumerate{reinterpret_cast<int64_t*>(out.data)});
}

void check(const Index& index) {
  const Constant<char> nothing(0);
  const Index each_once = index.distinct();
  Nest nest(Operands{through(nothing, each_once)}, 0);
  if (nest.numel == 0) return;
  for (const cuda::Piece& piece : cuda::pieces_of(std::move(nest))) {
    cuda::for_each(piece.nest.numel, cuda::CheckId{{piece.nest, 1}});
  }
}

void check(const Sorted&, int64_t) {}

bool ascends(const Index&) { return false; }  // looking would synchronise

bool sorting_pays(const Index& index, int64_t row, bool) {
  return index.size > 1 && cuda::sums_in_order(index, index.length() * row);
}

int64_t longest_sum(const Index& index, int64_t members) {
  return cuda::sums_in_order(index, members) ? std::min(index.length(), kShortSum) : index.length();
}

void prepare_pages(void*, int64_t) {}

void for_each_slab(const Shape&, const Shape&, const SlabWork& f) { f({}); }
void for_each_slab(const Index&, const Sorted&, int64_t, const SlabWork& f) { f({}); }

}  // namespace paddle_ops
