// Making and reading a `Sorted`.
#include "cuda/backend.h"

namespace paddle_ops {
namespace cuda {
namespace {

// A 1-D array of int32 or int64.
struct Line {
  explicit Line(const Array& array)
      : data(array.data), stride(array.strides[0]), width(array.width) {}
  char* data;
  int64_t stride, width;

  DEVICE int64_t operator[](int64_t i) const {
    const char* at = data + i * stride;
    return width == 4 ? *reinterpret_cast<const int32_t*>(at)
                      : *reinterpret_cast<const int64_t*>(at);
  }
  DEVICE void set(int64_t i, int64_t value) const {
    char* at = data + i * stride;
    width == 4 ? void(*reinterpret_cast<int32_t*>(at) = value)
               : void(*reinterpret_cast<int64_t*>(at) = value);
  }
};

// How many of the first `count` values, which ascend, are below `bound`.
template <class Values>
DEVICE int64_t count_below(const Values& values, int64_t count, int64_t bound) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = low + (count - low) / 2;
    int64_t(values[middle]) < bound ? low = middle + 1 : count = middle;
  }
  return low;
}

struct MakeKeys {
  Line ids;
  int64_t size, wrap;
  const char* padding;
  int64_t padding_stride;
  uint64_t* keys;
  int64_t* rows;

  DEVICE void operator()(int64_t i) const {
    const bool is_padding = padding && padding[i * padding_stride];
    const int64_t id = ids[i];
    DEVICE_ASSERT((is_padding || (id >= -wrap && id < size)) && "index out of range");
    keys[i] = is_padding ? size : id < 0 ? id + size : id;
    rows[i] = i;
  }
};

struct WriteOffsets {
  Line offsets;
  const uint64_t* keys;
  int64_t count;
  DEVICE void operator()(int64_t group) const {
    offsets.set(group, count_below(keys, count, group));
  }
};

struct WriteMembers {
  Line order, others, other_ids;
  const int64_t* rows;
  DEVICE void operator()(int64_t i) const {
    order.set(i, rows[i]);
    if (others.data) others.set(i, other_ids[rows[i]]);
  }
};

struct CheckOffsets {
  Line offsets;
  int64_t last, members;
  DEVICE void operator()(int64_t i) const {
    DEVICE_ASSERT(offsets[0] == 0 && offsets[last] == members && offsets[i] <= offsets[i + 1] &&
                  "the plan's offsets must ascend");
  }
};

struct ReadMembers {
  Line offsets, order;
  int64_t groups, count;
  uint64_t* keys;
  int64_t* rows;
  DEVICE void operator()(int64_t i) const {
    DEVICE_ASSERT(order[i] >= 0 && order[i] < count && "the plan is out of range");
    keys[i] = count_below(offsets, groups + 1, i + 1) - 1;
    rows[i] = order[i];
  }
};

template <class T, class Position>
struct Start {
  ELEMENTWISE void operator()(T& out, T named, T empty, Position start, Position end) const {
    out = start < end ? named : empty;
  }
};

}  // namespace

SortedRows::SortedRows(const GroupRange& range)
    : count_(range.index.length()), keys_(count_ * 8), rows_(count_ * 8), padding_(range.count) {
  for_each(count_, ReadMembers{Line(range.sorted.offsets), Line(range.sorted.order), range.count,
                               count_, keys_.as<uint64_t>(), rows_.as<int64_t>()});
}

void start_cells(const Array& cells, const GroupRange& range, const Array& named,
                 const Array& empty) {
  const Array& offsets = range.sorted.offsets;
  const int64_t dim = range.index.dim;
  const Shape shape = resized(Shape(-dim, 1), dim, range.count);
  const Array starts = contiguous_array(offsets.data, offsets.width, shape);
  const Array ends = contiguous_array(offsets.data + offsets.width, offsets.width, shape);
  dispatch_width(cells.width, [&]<class T>() {
    offsets.width == 4 ? map(Start<T, int32_t>{}, {cells, named, empty, starts, ends})
                       : map(Start<T, int64_t>{}, {cells, named, empty, starts, ends});
  });
}

}  // namespace cuda

bool ascends(const Index&) { return false; }  // looking would synchronise

bool sorting_pays(const Index& index, int64_t row, bool) {
  return index.size > 1 && cuda::prefers_sort(index, index.length() * row);
}

void check(const Sorted& sorted, int64_t members) {
  const int64_t last = sorted.groups() + 1;
  cuda::for_each(last, cuda::CheckOffsets{cuda::Line(sorted.offsets), last, members});
}

void sort(const Sorted& out, const Index& index, const Array* others, const Array* padding) {
  using namespace cuda;
  const int64_t count = index.length();
  const Scratch keys(count * 8), rows(count * 8), sorted_keys(count * 8), sorted_rows(count * 8);
  for_each(count,
           MakeKeys{Line(index.line()), index.size, index.wrap, padding ? padding->data : nullptr,
                    padding ? padding->strides[0] : 0, keys.as<uint64_t>(), rows.as<int64_t>()});
  if (count) {
    sort_pairs(keys.as<uint64_t>(), sorted_keys.as<uint64_t>(), rows.as<int64_t>(),
               sorted_rows.as<int64_t>(), count, std::bit_width(uint64_t(index.size) | 1));
  }
  for_each(index.size + 2, WriteOffsets{Line(out.offsets), sorted_keys.as<uint64_t>(), count});
  for_each(count, WriteMembers{Line(out.order), Line(out.others),
                               Line(others ? *others : out.others), sorted_rows.as<int64_t>()});
}

}  // namespace paddle_ops
