// A nest as kernels see it: from an item's number to the addresses of its elements.
//
// An item is one element of each operand, or a pack of neighbours that is one load. Memory is kept
// busy only if a thread has several loads under way, so everything here takes a batch of U items,
// and does each step for all of them before the next.
#pragma once

#include "core/formula.h"
#include "core/nest.h"
#include "cuda/launching.h"

namespace paddle_ops::cuda {

constexpr int kMaxDims = 25;  // after merging; torch's own kernels have the same limit
constexpr int kPack = 4;

template <class T, int U>
using Batch = std::array<T, U>;

// Whether items can be packs. The first `skipped` operands do not count, and those up to `written`
// may not be broadcast along a pack.
bool can_pack(const Nest& nest, int skipped, int written);

// A part of a nest. It `resumes` if an earlier one had members of the same cells.
struct Piece {
  Nest nest;
  bool resumes;
};

// Cuts a nest so that 32 bits count each piece's elements and offsets. It also cuts off the few
// last elements of a long line, if the rest then is a whole number of packs.
std::vector<Piece> pieces_of(Nest nest);

// How to reach one operand.
struct Slot {
  Slot() = default;
  Slot(const Nest& nest, int k, int pack);
  char* data;
  int64_t jump;
  int64_t step;  // between the elements of a pack
  int by;        // which of the two indices, or -1
  bool is_constant;
  Stored stored;
  bool is_plain;  // whether an item lies in memory just as a formula takes it
  uint64_t value[kWidest / 8];
};

// One instruction for 32-bit factors.
template <class Int>
DEVICE int64_t wide_product(Int a, Int b) {
  return int64_t(a) * b;
}

template <class T>
DEVICE T& element_at(char* address) {
  return *reinterpret_cast<T*>(address);
}

// Integers in memory are of 4 or 8 bytes.
template <int U, class Address>
DEVICE Batch<int64_t, U> read_integers(int64_t width, const Address& address_of) {
  Batch<int64_t, U> values;
  if (width == 4) {
    UNROLLED for (int u = 0; u < U; ++u) values[u] = element_at<int32_t>(address_of(u));
  } else {
    UNROLLED for (int u = 0; u < U; ++u) values[u] = element_at<int64_t>(address_of(u));
  }
  return values;
}

// Whether all are in [0, end).
template <class Int, size_t U>
DEVICE bool are_below(const std::array<Int, U>& values, int64_t end) {
  using Unsigned = std::make_unsigned_t<Int>;
  bool all = true;
  UNROLLED for (Int value : values) all &= Unsigned(value) < Unsigned(end);
  return all;
}

struct Ids {
  char* data;
  int64_t size, wrap, width;

  // Turns ids into positions.
  template <size_t U>
  DEVICE void check(std::array<int64_t, U>& ids) const {
    if (are_below(ids, size)) [[likely]]
      return;
    UNROLLED for (int64_t& id : ids) id += id < 0 ? wrap : 0;
    DEVICE_ASSERT(are_below(ids, size) && "index out of range");
  }
};

// Dimensions come in two parts, each numbered by itself: an item is a pair (first, second).
template <int N, class Int = int32_t>
struct Plan {
  // The byte offsets of the N operands and of the two indices.
  using Place = std::array<Int, N + 2>;
  template <int U>
  using Addresses = std::array<Batch<char*, U>, N>;

  Slot slot[N];
  Ids ids[2];
  Int items[2];

  // rank_of(dim) orders the dimensions: 0 and then 1 are the first part, and 2 and 3 the second.
  template <class Rank>
  OUT_OF_LINE Plan(const Nest& nest, int pack, const Rank& rank_of)
      : slot{}, ids{}, items{1, 1}, end_{}, outermost_{} {
    require(nest.operands == N && nest.slots <= N + 2, "a loop has the wrong operands");
    require(nest.dims.size() <= kMaxDims, "CUDA kernels take at most 25 unmergeable dimensions");
    for (int k = N; k < nest.slots; ++k) {
      const Nest::Slot& from = nest.slot[k];
      ids[k - N] = {from.data, from.index->size, from.index->wrap, from.width};
    }
    for (int k = 0; k < N; ++k) slot[k] = Slot(nest, k, pack);
    int count = 0;
    for (int rank = 0; rank < 4; ++rank) {
      const int part = rank / 2;
      for (const Nest::Dim& dim : nest.dims) {
        if (rank_of(dim) != rank) continue;
        const int width = &dim == &nest.dims[0] ? pack : 1;
        if (outermost_[part].size.value) inner_[count++] = outermost_[part];
        outermost_[part].size = Divisor<Int>(dim.size / width);
        for (int k = 0; k < nest.slots; ++k) outermost_[part].stride[k] = dim.stride[k] * width;
        items[part] *= dim.size / width;
      }
      end_[part] = count;
    }
  }

  // Everything in the first part.
  Plan(const Nest& nest, int pack) : Plan(nest, pack, [](const Nest::Dim&) { return 0; }) {}

  // `start`, moved to these items of a part.
  template <int kPart, size_t U>
  DEVICE std::array<Place, U> moved(const Place& start, std::array<Int, U> numbers) const {
    std::array<Place, U> places;
    UNROLLED for (Place& place : places) place = start;
    ROLLED for (int d = kPart ? end_[0] : 0; d < end_[kPart]; ++d) {
      UNROLLED for (size_t u = 0; u < U; ++u) {
        const Int outer = inner_[d].size.quotient(numbers[u]);
        inner_[d].move(places[u], numbers[u] - outer * inner_[d].size.value);
        numbers[u] = outer;
      }
    }
    UNROLLED for (size_t u = 0; u < U; ++u) outermost_[kPart].move(places[u], numbers[u]);
    return places;
  }

  template <int kPart>
  DEVICE Place place(Int number, const Place& start = {}) const {
    return moved<kPart>(start, Batch<Int, 1>{number})[0];
  }

  // The checked positions that index I names.
  template <int I, size_t U>
  DEVICE std::array<int64_t, U> positions(const std::array<Place, U>& places) const {
    auto found =
        read_integers<U>(ids[I].width, [&](int u) { return ids[I].data + places[u][N + I]; });
    ids[I].check(found);
    return found;
  }

  // The operands' addresses, given the positions of both indices.
  template <size_t U>
  DEVICE Addresses<U> addresses(const std::array<Place, U>& places,
                                const std::array<int64_t, U>& first,
                                const std::array<int64_t, U>& second) const {
    Addresses<U> at;
    UNROLLED for (int k = 0; k < N; ++k) {
      UNROLLED for (size_t u = 0; u < U; ++u) at[k][u] = slot[k].data + places[u][k];
      if (slot[k].by == 0) {
        UNROLLED for (size_t u = 0; u < U; ++u) at[k][u] += first[u] * slot[k].jump;
      } else if (slot[k].by == 1) {
        UNROLLED for (size_t u = 0; u < U; ++u) at[k][u] += second[u] * slot[k].jump;
      }
    }
    return at;
  }

  template <size_t U>
  DEVICE Addresses<U> addresses(const std::array<Place, U>& places) const {
    if (!ids[0].data) return addresses(places, {}, {});
    const auto first = positions<0>(places);
    return addresses(places, first, ids[1].data ? positions<1>(places) : first);
  }

  // The same for items of the first part. Each case is spared the arithmetic of the one before.
  template <size_t U>
  DEVICE Addresses<U> addresses_of(const std::array<Int, U>& numbers) const {
    if (ids[0].data) return addresses(moved<0>({}, numbers));
    if (end_[0]) return addresses(moved<0>({}, numbers), {}, {});
    Addresses<1> origin;
    UNROLLED for (int k = 0; k < N; ++k) origin[k][0] = slot[k].data;
    return along<0>(origin, numbers);
  }

  // The same from the addresses of item 0, for a part of one dimension along which no id changes.
  template <int kPart, size_t U>
  DEVICE Addresses<U> along(const Addresses<1>& origin, const std::array<Int, U>& numbers) const {
    Addresses<U> at;
    UNROLLED for (int k = 0; k < N; ++k) {
      UNROLLED for (size_t u = 0; u < U; ++u) {
        at[k][u] = origin[k][0] + wide_product(numbers[u], outermost_stride(kPart, k));
      }
    }
    return at;
  }

  // All that a part of one dimension needs.
  DEVICE Int outermost_stride(int part, int k) const { return outermost_[part].stride[k]; }

 private:
  struct Dim {
    Divisor<Int> size;
    Int stride[N + 2];

    DEVICE void move(Place& place, Int steps) const {
      UNROLLED for (int k = 0; k < N + 2; ++k) place[k] += steps * stride[k];
    }
  };

  // The outermost dimension of a part needs no division, and most parts have no other.
  int end_[2];
  Dim outermost_[2], inner_[kMaxDims - 1];
};

// The numbers first, first + step, ... Past `end` the first stands in, which is safe to read.
template <class Int, int U>
struct Run {
  DEVICE Run(Int first, Int step, Int end) {
    UNROLLED for (int u = 0; u < U; ++u) {
      exists[u] = u == 0 || u * step < end - first;
      numbers[u] = first + (exists[u] ? u * step : 0);
    }
  }
  Batch<Int, U> numbers;
  Batch<bool, U> exists;
};

}  // namespace paddle_ops::cuda
