// Loads a batch of items, runs a formula on their elements, and stores what it writes.
#pragma once

#include "cuda/plan.h"

namespace paddle_ops::cuda {

template <class T, int V>
struct alignas(sizeof(T) * V < 16 ? std::max(sizeof(T) * V, alignof(T)) : 16) Pack {
  T v[V];
};

template <int V, class T>
DEVICE Pack<T, V> pack_of(T x) {
  Pack<T, V> pack;
  UNROLLED for (T& each : pack.v) each = x;
  return pack;
}

template <class To, class From, int V>
DEVICE Pack<To, V> converted(const Pack<From, V>& from) {
  Pack<To, V> to;
  UNROLLED for (int i = 0; i < V; ++i) to.v[i] = cast<To>(from.v[i]);
  return to;
}

// A combiner of whole packs.
template <class C>
struct Packed {
  template <class T, int V>
  DEVICE static Pack<T, V> combine(Pack<T, V> a, const Pack<T, V>& b) {
    UNROLLED for (int i = 0; i < V; ++i) a.v[i] = C::combine(a.v[i], b.v[i]);
    return a;
  }
};

template <class T, int V, size_t U>
DEVICE std::array<Pack<T, V>, U> load_as_is(const Slot& slot, const std::array<char*, U>& at) {
  std::array<Pack<T, V>, U> packs;
  if (V == 1 || slot.step) {
    UNROLLED for (size_t u = 0; u < U; ++u) packs[u] = *reinterpret_cast<Pack<T, V>*>(at[u]);
  } else {
    UNROLLED for (size_t u = 0; u < U; ++u) packs[u] = pack_of<V>(*reinterpret_cast<T*>(at[u]));
  }
  return packs;
}

template <class T, int V, size_t U>
DEVICE std::array<Pack<T, V>, U> load(const Slot& slot, const std::array<char*, U>& at) {
  std::array<Pack<T, V>, U> packs;
  if (slot.is_constant) {
    T constant;
    std::memcpy(&constant, slot.value, sizeof(T));
    UNROLLED for (auto& pack : packs) pack = pack_of<V>(constant);
    return packs;
  }
  if constexpr (std::is_same_v<T, float>) {
    if (slot.stored != Stored::kAsIs) {
      const auto halves = load_as_is<Half, V>(slot, at);
      UNROLLED for (size_t u = 0; u < U; ++u) {
        UNROLLED for (int i = 0; i < V; ++i) {
          const Half x = halves[u].v[i];
          packs[u].v[i] = slot.stored == Stored::kHalf ? cast<T>(x) : cast<T>(BFloat16(x));
        }
      }
      return packs;
    }
  }
  return load_as_is<T, V>(slot, at);
}

template <class T, int V>
DEVICE void store(const Slot& slot, char* at, const Pack<T, V>& pack) {
  if constexpr (std::is_same_v<T, float>) {
    if (slot.stored == Stored::kHalf) return store(slot, at, converted<Half>(pack));
    if (slot.stored == Stored::kBFloat16) return store(slot, at, converted<BFloat16>(pack));
  }
  *reinterpret_cast<Pack<T, V>*>(at) = pack;
}

template <class T, int V>
DEVICE Pack<T, V>& of_item(Pack<T, V>& shared, int) {
  return shared;
}

template <class T, size_t U>
DEVICE T& of_item(std::array<T, U>& batch, int u) {
  return batch[u];
}

template <class F, class = ParametersOf<F>,
          class = std::make_index_sequence<ParametersOf<F>::kCount - 1>>
struct Packs;

template <class F, class First, class... Rest, size_t... I>
struct Packs<F, Parameters<First&, Rest...>, std::index_sequence<I...>> {
  using State = First;
  static constexpr int N = 1 + sizeof...(Rest);
  static constexpr int kBytesRead = (0 + ... + (std::is_reference_v<Rest> ? 0 : sizeof(Rest)));

  // Wider elements keep memory busy without packs, and each kernel costs build time.
  static constexpr bool kWantsPacks =
      std::max({sizeof(Rest)...}) <= 8 && std::min({sizeof(Rest)...}) <= 4 && sizeof(First) <= 8;

  // The items in a batch: as many as read about 64 bytes.
  static constexpr int batch_size(int pack, int most = 4) {
    return std::clamp(64 / (pack * std::max(kBytesRead, 1)), 1, most);
  }

  // Runs f on the first `count` items, with one pack as the first operand of all or with a batch of
  // them. The other outputs are stored if `stores`.
  template <int V, size_t U, class Firsts>
  DEVICE static void apply(const F& f, const Slot* slot,
                           const std::array<std::array<char*, U>, N>& at, int count, Firsts& firsts,
                           bool stores = true) {
    const auto run = [&](auto... rest) {
      UNROLLED for (int u = 0; u < int(U); ++u) {
        if (u >= count) continue;
        Pack<First, V>& first = of_item(firsts, u);
        UNROLLED for (int i = 0; i < V; ++i) f(first.v[i], rest[u].v[i]...);
        ((std::is_reference_v<Rest> && stores ? store(slot[I + 1], at[I + 1][u], rest[u]) : void()),
         ...);
      }
    };
    run((std::is_reference_v<Rest>
             ? std::array<Pack<std::remove_reference_t<Rest>, V>, U>{}
             : load<std::remove_reference_t<Rest>, V>(slot[I + 1], at[I + 1]))...);
  }
};

// Calls f.operator()<V>() with the elements in an item.
template <class F, class Work>
void dispatch_pack(bool packs, const Work& work) {
  if constexpr (Packs<F>::kWantsPacks) {
    if (packs) return work.template operator()<kPack>();
  }
  work.template operator()<1>();
}

}  // namespace paddle_ops::cuda
