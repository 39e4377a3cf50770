// A nest as kernels see it: from an item's number to its elements.
#pragma once

#include <cstring>
#include <memory>

#include "core/formula.h"
#include "core/nest.h"
// In brackets, so that the include path decides and the tests can put their own in its place.
#include <runtime.h>

namespace paddle_ops::cuda {

constexpr int kMaxDims = 25;  // after merging; torch's own kernels have the same limit
constexpr int kPack = 4;      // the elements of a row that one thread takes together
constexpr int64_t kMaxBlocks = 1 << 16;

// Working memory from torch's allocator, which is safe to release once its kernels are queued.
class Scratch {
 public:
  explicit Scratch(int64_t bytes);
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  std::shared_ptr<void> owner_;
  char* data_;
};

template <class T>
struct alignas(sizeof(T) * kPack < 16 ? sizeof(T) * kPack : 16) Pack {
  T v[kPack];
};

// Where an item lies: the byte offsets of N operands and of two indices, and its elements.
template <int N>
struct Place {
  int64_t offset[N + 2] = {};
  int count = 1;
};

// Dimensions come in two parts, each numbered by itself: an item is a pair (first, second). Along
// the innermost dimension, items may be packs.
template <int N>
struct Plan {
  struct Slot {
    char* data;
    int64_t jump;
    int64_t step;  // between the elements of a pack
    int by;        // which of the two indices, or -1
    bool aligned;  // whether a whole pack is one load or store
    bool is_constant;
    Stored stored;
    uint64_t value[kWidest / 8];
  } slot[N];

  struct Ids {
    const char* data;
    int64_t size, wrap;
    int64_t width;
  } ids[2];

  int rank, split;  // the first part is dimensions [0, split)
  int packed_dim;   // or -1
  int64_t packed_size;
  int64_t items[2];
  int64_t size[kMaxDims];
  int64_t stride[kMaxDims][N + 2];

  // rank_of(dim) orders the dimensions: 0 is the first part; 1 and then 2 are the second.
  template <class Rank>
  Plan(const Nest& nest, bool may_pack, const Rank& rank_of)
      : slot{}, ids{}, rank(0), split(0), packed_dim(-1), packed_size(0), items{1, 1} {
    require(nest.operands == N && nest.slots <= N + 2, "a loop has the wrong operands");
    require(nest.dims.size() <= kMaxDims, "CUDA kernels take at most 25 unmergeable dimensions");
    for (int k = N; k < nest.slots; ++k) {
      ids[k - N] = {nest.slot[k].data, nest.slot[k].index->size, nest.slot[k].index->wrap,
                    nest.slot[k].width};
      may_pack &= !nest.dims.empty() && nest.dims[0].stride[k] == 0;
    }
    may_pack &= !nest.dims.empty() && nest.dims[0].size >= kPack;
    bool packs = false;
    for (int k = 0; k < N; ++k) {
      const Nest::Slot& from = nest.slot[k];
      slot[k] = {from.data,
                 from.jump,
                 may_pack ? nest.dims[0].stride[k] : 0,
                 from.by < 0 ? -1 : from.by - N,
                 may_pack && is_aligned(nest, k),
                 from.is_constant,
                 from.stored};
      if (from.is_constant) std::memcpy(slot[k].value, from.data, from.width);
      packs |= slot[k].aligned;
    }
    for (int part = 0; part < 3; ++part) {
      for (const Nest::Dim& dim : nest.dims) {
        if (rank_of(dim) != part) continue;
        const int width = packs && &dim == &nest.dims[0] ? kPack : 1;
        if (width > 1) packed_dim = rank, packed_size = dim.size;
        size[rank] = ceil_div(dim.size, width);
        for (int k = 0; k < N + 2; ++k)
          stride[rank][k] = k < nest.slots ? dim.stride[k] * width : 0;
        items[part > 0] *= size[rank++];
      }
      if (part == 0) split = rank;
    }
  }

  // Everything in the first part.
  Plan(const Nest& nest, bool may_pack)
      : Plan(nest, may_pack, [](const Nest::Dim&) { return 0; }) {}

  // `place`, moved to item `number` of a part.
  DEVICE Place<N> moved(Place<N> place, int part, uint64_t number) const {
    const int end = part ? rank : split;
#pragma unroll 1
    for (int d = part ? split : 0; d < end; ++d) {
      const uint64_t outer = d + 1 < end ? number / size[d] : 0;
      const int64_t at = number - outer * size[d];
      number = outer;
      for (int k = 0; k < N + 2; ++k) place.offset[k] += at * stride[d][k];
      if (d == packed_dim) place.count = at + 1 < size[d] ? kPack : packed_size - at * kPack;
    }
    return place;
  }

  // The checked position that index `i` names at a place.
  DEVICE int64_t position(int i, const Place<N>& place) const {
    const char* at = ids[i].data + (i ? place.offset[N + 1] : place.offset[N]);
    const int64_t id = ids[i].width == 4 ? *reinterpret_cast<const int32_t*>(at)
                                         : *reinterpret_cast<const int64_t*>(at);
    DEVICE_ASSERT(id >= -ids[i].wrap && id < ids[i].size && "index out of range");
    return id < 0 ? id + ids[i].size : id;
  }

  // `place` with the indices applied to the operands' offsets.
  DEVICE Place<N> resolved(Place<N> place) const {
    const int64_t first = ids[0].data ? position(0, place) : 0;
    const int64_t second = ids[1].data ? position(1, place) : 0;
    for (int k = 0; k < N; ++k) place.offset[k] += (slot[k].by ? second : first) * slot[k].jump;
    return place;
  }

  // The rest take a resolved place.

  template <int K, class T>
  DEVICE T& element(const Place<N>& place, int i = 0) const {
    return *reinterpret_cast<T*>(slot[K].data + place.offset[K] + i * slot[K].step);
  }

  template <int K, class T>
  DEVICE Pack<T> load(const Place<N>& place) const {
    if (slot[K].aligned && place.count == kPack) return element<K, Pack<T>>(place);
    Pack<T> pack{};
    T constant;
    std::memcpy(&constant, slot[K].value, sizeof(T));
    for (int i = 0; i < kPack; ++i) {
      if (i < place.count) pack.v[i] = slot[K].is_constant ? constant : read<K, T>(place, i);
    }
    return pack;
  }

  template <int K, class T>
  DEVICE void store(const Place<N>& place, const Pack<T>& pack) const {
    if (slot[K].aligned && place.count == kPack) {
      element<K, Pack<T>>(place) = pack;
      return;
    }
    for (int i = 0; i < kPack; ++i) {
      if (i < place.count) write<K>(place, i, pack.v[i]);
    }
  }

 private:
  template <int K, class T>
  DEVICE T read(const Place<N>& place, int i) const {
    if constexpr (std::is_same_v<T, float>) {
      if (slot[K].stored == Stored::kHalf) return cast<T>(element<K, Half>(place, i));
      if (slot[K].stored == Stored::kBFloat16) return cast<T>(element<K, BFloat16>(place, i));
    }
    return element<K, T>(place, i);
  }

  template <int K, class T>
  DEVICE void write(const Place<N>& place, int i, T x) const {
    if constexpr (std::is_same_v<T, float>) {
      if (slot[K].stored == Stored::kHalf) return void(element<K, Half>(place, i) = cast<Half>(x));
      if (slot[K].stored == Stored::kBFloat16)
        return void(element<K, BFloat16>(place, i) = cast<BFloat16>(x));
    }
    element<K, T>(place, i) = x;
  }

  static bool is_aligned(const Nest& nest, int k) {
    const Nest::Slot& slot = nest.slot[k];
    uint64_t bits = reinterpret_cast<uintptr_t>(slot.data) | slot.jump;
    for (size_t d = 1; d < nest.dims.size(); ++d) bits |= nest.dims[d].stride[k];
    return slot.stored == Stored::kAsIs && nest.dims[0].stride[k] == slot.width &&
           bits % std::min<int64_t>(slot.width * kPack, 16) == 0;
  }
};

// Runs a formula on the elements of a pack, loading what it reads.
template <class F, class = ParametersOf<F>,
          class = std::make_index_sequence<ParametersOf<F>::kCount - 1>>
struct Packs;

template <class F, class First, class... Rest, size_t... I>
struct Packs<F, Parameters<First&, Rest...>, std::index_sequence<I...>> {
  using State = First;
  static constexpr int N = 1 + sizeof...(Rest);

  // The first operand is in `first`. The other outputs are stored if `stores`.
  DEVICE static void apply(const F& f, const Plan<N>& plan, const Place<N>& place,
                           Pack<First>& first, bool stores = true) {
    const auto run = [&](auto... rest) {
      for (int i = 0; i < kPack; ++i) {
        if (i < place.count) f(first.v[i], rest.v[i]...);
      }
      ((std::is_reference_v<Rest> && stores ? plan.template store<I + 1>(place, rest) : void()),
       ...);
    };
    run((std::is_reference_v<Rest>
             ? Pack<std::remove_reference_t<Rest>>{}
             : plan.template load<I + 1, std::remove_reference_t<Rest>>(place))...);
  }
};

template <class C>
DEVICE auto identities() {
  Pack<decltype(C::identity())> pack;
  for (int i = 0; i < kPack; ++i) pack.v[i] = C::identity();
  return pack;
}

template <class C, class T>
DEVICE Pack<T> combined(Pack<T> a, const Pack<T>& b) {
  for (int i = 0; i < kPack; ++i) a.v[i] = C::combine(a.v[i], b.v[i]);
  return a;
}

// A kernel of independent items: body(0) ... body(items - 1).
template <class Body>
struct EachItem {
  Body body;
  int64_t items;

  DEVICE void operator()(const Block& block) const {
    block.step([&](int thread) {
      for (int64_t i = block.number * kThreads + thread; i < items; i += block.count * kThreads) {
        body(i);
      }
    });
  }
};

template <class Body>
void for_each(int64_t items, const Body& body) {
  if (items) launch(EachItem<Body>{body, items}, std::min(ceil_div(items, kThreads), kMaxBlocks));
}

}  // namespace paddle_ops::cuda
