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
DEVICE std::array<Pack<T, V>, U> load_plain(const std::array<char*, U>& at) {
  std::array<Pack<T, V>, U> packs;
  UNROLLED for (size_t u = 0; u < U; ++u) packs[u] = element_at<Pack<T, V>>(at[u]);
  return packs;
}

template <class T, int V, size_t U>
DEVICE std::array<Pack<T, V>, U> load_broadcast(const std::array<char*, U>& at) {
  std::array<Pack<T, V>, U> packs;
  UNROLLED for (size_t u = 0; u < U; ++u) packs[u] = pack_of<V>(element_at<T>(at[u]));
  return packs;
}

template <class T, int V, size_t U>
DEVICE std::array<Pack<T, V>, U> load(const Slot& slot, const std::array<char*, U>& at) {
  if (slot.is_plain) [[likely]]
    return load_plain<T, V>(at);
  std::array<Pack<T, V>, U> packs;
  if constexpr (std::is_same_v<T, float>) {
    if (slot.stored != Stored::kAsIs) {
      const auto halves =
          V == 1 || slot.step ? load_plain<Half, V>(at) : load_broadcast<Half, V>(at);
      UNROLLED for (size_t u = 0; u < U; ++u) {
        UNROLLED for (int i = 0; i < V; ++i) {
          const Half x = halves[u].v[i];
          packs[u].v[i] = slot.stored == Stored::kHalf ? cast<T>(x) : cast<T>(BFloat16(x));
        }
      }
      return packs;
    }
  }
  if (V > 1 && !slot.is_constant) return load_broadcast<T, V>(at);
  T constant;
  std::memcpy(&constant, slot.value, sizeof(T));
  UNROLLED for (auto& pack : packs) pack = pack_of<V>(constant);
  return packs;
}

template <class T, int V, size_t U>
DEVICE void store(const Slot& slot, const std::array<char*, U>& at,
                  const std::array<bool, U>& exists, const std::array<Pack<T, V>, U>& packs) {
  const auto store_as = [&]<class S>() {
    UNROLLED for (size_t u = 0; u < U; ++u) {
      if (exists[u]) element_at<Pack<S, V>>(at[u]) = converted<S>(packs[u]);
    }
  };
  if constexpr (std::is_same_v<T, float>) {
    if (!slot.is_plain) [[unlikely]] {
      return slot.stored == Stored::kHalf ? store_as.template operator()<Half>()
                                          : store_as.template operator()<BFloat16>();
    }
  }
  store_as.template operator()<T>();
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

  // Runs f on a batch and stores the outputs after the first. The first operand is one pack for all
  // the items that exist, or else a batch of packs.
  template <int V, size_t U, class Firsts>
  DEVICE static void apply(const F& f, const Slot* slot,
                           const std::array<std::array<char*, U>, N>& at,
                           const std::array<bool, U>& exists, Firsts& firsts, bool stores = true) {
    const auto run = [&](auto... rest) {
      UNROLLED for (size_t u = 0; u < U; ++u) {
        Pack<First, V>* first;
        if constexpr (std::is_same_v<Firsts, Pack<First, V>>) {
          if (!exists[u]) continue;
          first = &firsts;
        } else {
          first = &firsts[u];
        }
        UNROLLED for (int i = 0; i < V; ++i) f(first->v[i], rest[u].v[i]...);
      }
      ((std::is_reference_v<Rest> && stores ? store(slot[I + 1], at[I + 1], exists, rest) : void()),
       ...);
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
