// The plan of a loop over strided operands: as few dimensions as possible, in memory order.
#pragma once

#include <cstdlib>
#include <span>

#include "core/array.h"

namespace paddle_ops {

struct Nest {
  static constexpr int kMaxSlots = 9;

  // Slots are the operands, in order, followed by the ids of each distinct index.
  struct Slot {
    char* data;
    int64_t width;
    bool is_constant = false;
    Stored stored = Stored::kAsIs;
    int by = -1;                   // for an operand seen through an index, the slot of its ids
    int64_t jump = 0;              // ... and its bytes per id
    const Index* index = nullptr;  // for a slot of ids

    int64_t formula_width() const { return stored == Stored::kAsIs ? width : sizeof(float); }
  };

  struct Dim {
    int64_t size;
    int64_t stride[kMaxSlots];  // 0 where a slot is broadcast, or where an index takes over

    // Whether steps along this dimension can meet in one element of the first operand.
    bool folded() const { return stride[0] == 0; }
  };

  int operands = 0;
  int slots = 0;
  Slot slot[kMaxSlots];
  std::vector<Dim> dims;  // innermost first; none has size 1
  int64_t numel;

  // The order of dimensions follows operand `lead`, then the ones after it. Every operand is
  // checked against the loop's shape, so no loop that follows a nest can leave its arrays.
  Nest(std::span<const Operand> list, int lead) {
    const Shape shape = loop_shape(list);
    numel = paddle_ops::numel(shape);
    const Array* arrays[kMaxSlots];
    operands = slots = list.size();
    for (int k = 0; k < operands; ++k) {
      const auto& [array, index] = list[k];
      arrays[k] = array;
      slot[k] = {array->data, array->width, array->is_constant, array->stored};
      if (!index) continue;
      require(array->size(index->dim) == index->size || array->size(index->dim) == 1,
              "an operand's size along the axis is wrong");
      int by = operands;
      while (by < slots && !slot[by].index->names_the_same(*index)) ++by;
      if (by == slots) {
        require(slots < kMaxSlots, "a loop has too many indices");
        arrays[slots] = &index->ids;
        slot[slots++] = {.data = index->ids.data, .width = index->ids.width, .index = index};
      }
      slot[k].by = by;
      slot[k].jump = array->stride(index->dim);
    }
    if (numel == 0) return;

    dims.reserve(std::max<size_t>(shape.size(), 2));
    for (int64_t d = -1; d >= -shape.size(); --d) {
      Dim dim{size_at(shape, d), {}};
      if (dim.size == 1) continue;
      for (int k = 0; k < slots; ++k) {
        const bool indexed = k < operands && list[k].index && list[k].index->dim == d;
        dim.stride[k] = indexed ? 0 : arrays[k]->stride(d);
      }
      insert(dim, lead);
    }
    merge_neighbours();
  }

 private:
  // Insertion sort, because broadcast dimensions leave the order partial.
  void insert(const Dim& dim, int lead) {
    int place = dims.size();
    for (int d = place - 1; d >= 0; --d) {
      const int64_t order = compare(dim, dims[d], lead);
      if (order > 0) break;
      if (order < 0) place = d;
    }
    dims.insert(dims.begin() + place, dim);
  }

  int64_t compare(const Dim& a, const Dim& b, int lead) const {
    for (int i = 0; i < slots; ++i) {
      const int k = (lead + i) % slots;
      const int64_t gap = std::abs(a.stride[k]) - std::abs(b.stride[k]);
      if (a.stride[k] && b.stride[k] && gap) return gap;
    }
    return 0;
  }

  void merge_neighbours() {
    for (int d = std::ssize(dims) - 1; d > 0; --d) {
      Dim& inner = dims[d - 1];
      bool continues = true;
      for (int k = 0; k < slots; ++k)
        continues &= dims[d].stride[k] == inner.stride[k] * inner.size;
      if (!continues) continue;
      inner.size *= dims[d].size;
      dims.erase(dims.begin() + d);
    }
  }
};

}  // namespace paddle_ops
