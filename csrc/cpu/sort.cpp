// A stable counting sort of a line of ids. Each thread counts and then places a chunk of them.
#include <atomic>
#include <memory>

#include "cpu/backend.h"
#include "cpu/block.h"
#include "cpu/parallel.h"

namespace paddle_ops {
namespace cpu {
namespace {

// Calls f.operator()<T>() with the type of an array of ids or positions.
template <class F>
auto dispatch_integer(const Array& array, const F& f) {
  return array.width == 4 ? f.template operator()<int32_t>() : f.template operator()<int64_t>();
}

template <class T>
bool is_ascending(const T* values, int64_t length) {
  constexpr int64_t kStep = 1024;
  if (!std::is_sorted(values, values + std::min<int64_t>(length, 32))) return false;
  std::atomic<bool> ascends = true;
  parallel(ceil_div(length - 1, kStep), length / 4, [&](int64_t begin, int64_t end) {
    for (int64_t start = begin * kStep; start < end * kStep && ascends; start += kStep) {
      T descends = 0;
      for (int64_t i = start, stop = std::min(start + kStep, length - 1); i < stop; ++i) {
        descends |= values[i] > values[i + 1];
      }
      if (descends) ascends = false;
    }
  });
  return ascends;
}

// Each thread finds the starts of some groups.
template <class Position, class Id>
void find_offsets(Position* offsets, const Id* ids, int64_t length, int64_t size) {
  offsets[0] = 0;
  offsets[size + 1] = length;
  parallel(size, length, [&](int64_t first, int64_t last) {
    const int64_t begin = std::lower_bound(ids, ids + length, first) - ids;
    const int64_t end = std::lower_bound(ids, ids + length, last) - ids;
    Position* const ends = offsets + 1;
    std::fill(ends + first, ends + last, begin);
    for (int64_t m = begin; m < end; ++m) ends[ids[m]] = m + 1;
    for (int64_t g = first + 1; g < last; ++g) ends[g] = std::max(ends[g], ends[g - 1]);
  });
}

template <class Position>
class CountingSort {
 public:
  CountingSort(const Sorted& out, const Index& index, const Array* others, const Array* padding)
      : out_(out),
        index_(index),
        ids_(index.line()),
        others_(others),
        padding_(padding),
        length_(index.length()),
        buckets_(index.size + 1),
        // More chunks would spend their time on counters.
        chunks_(std::clamp<int64_t>(length_ / buckets_, 1, threads_for(length_))),
        stride_(buckets_ + 32),
        counters_(scratch(Shape(1, chunks_ * stride_), sizeof(Position))) {}

  void run() {
    for_each_block(true, [](Position* counts, const int64_t* keys, int64_t, int64_t count) {
      for (int64_t i = 0; i < count; ++i) ++counts[keys[i]];
    });
    Position* const offsets = as<Position>(out_.offsets.data);
    Position total = 0;
    for (int64_t group = 0; group < buckets_; ++group) {
      offsets[group] = total;
      for (int64_t c = 0; c < chunks_; ++c) total += std::exchange(counters(c)[group], total);
    }
    offsets[buckets_] = total;
    for_each_block(false, [&](Position* next, int64_t* keys, int64_t start, int64_t count) {
      for (int64_t i = 0; i < count; ++i) keys[i] = next[keys[i]]++;
      if (out_.order.data) place(out_.order, keys, count, [&](int64_t i) { return start + i; });
      if (!out_.others.data) return;
      dispatch_integer(*others_, [&]<class Id>() {
        const int64_t stride = others_->strides[0];
        char* const from = others_->data + start * stride;
        place(out_.others, keys, count,
              [=](int64_t i) { return narrowed(*as<Id>(from + i * stride)); });
      });
    });
  }

 private:
  static constexpr int64_t kBlock = 512;

  Position* counters(int64_t chunk) const { return as<Position>(counters_.data) + chunk * stride_; }

  // An id too large to keep must stay out of range.
  static Position narrowed(int64_t id) {
    return Position(id) == id ? id : std::numeric_limits<Position>::max();
  }

  template <class Value>
  static void place(const Array& out, const int64_t* places, int64_t count, const Value& value) {
    char* const data = out.data;
    const int64_t stride = out.strides[0];
    for (int64_t i = 0; i < count; ++i) *as<Position>(data + places[i] * stride) = value(i);
  }

  // Calls f(the chunk's counters, checked keys, the first one's position, how many).
  template <class F>
  void for_each_block(bool resets, const F& f) const {
    parallel(chunks_, length_, [&](int64_t first, int64_t last) {
      int64_t keys[kBlock];
      for (int64_t c = first; c < last; ++c) {
        if (resets) std::fill_n(counters(c), buckets_, 0);
        const int64_t end = int128_t(length_) * (c + 1) / chunks_;
        for (int64_t start = int128_t(length_) * c / chunks_; start < end; start += kBlock) {
          const int64_t count = std::min(kBlock, end - start);
          read(keys, start, count);
          f(counters(c), keys, start, count);
        }
      }
    });
  }

  void read(int64_t* keys, int64_t start, int64_t count) const {
    const int64_t stride = ids_.strides[0];
    if (!padding_)
      return decode_ids(keys, ids_.data + start * stride, stride, ids_.width, count, index_);
    for (int64_t i = 0; i < count; ++i) {
      const bool is_padding = padding_->data[(start + i) * padding_->strides[0]];
      keys[i] = is_padding ? index_.size : integer_at(ids_, start + i);
      if (!is_padding && uint64_t(keys[i]) >= uint64_t(index_.size)) index_.reject(keys[i]);
    }
  }

  const Sorted& out_;
  const Index& index_;
  const Array ids_;
  const Array *others_, *padding_;
  const int64_t length_, buckets_, chunks_, stride_;
  const Buffer counters_;
};

}  // namespace
}  // namespace cpu

bool ascends(const Index& index) {
  const Array ids = index.line();
  const int64_t length = index.length();
  if (length < 2 || ids.strides[0] != ids.width) return false;
  if (cpu::integer_at(ids, 0) < 0 || cpu::integer_at(ids, length - 1) >= index.size) return false;
  return cpu::dispatch_integer(
      ids, [&]<class Id>() { return cpu::is_ascending(cpu::as<Id>(ids.data), length); });
}

void check(const Sorted& sorted, int64_t members) {
  const Array& offsets = sorted.offsets;
  const int64_t count = offsets.sizes[0];
  const auto is_ascending = [&]<class T>() {
    return cpu::is_ascending(cpu::as<T>(offsets.data), count);
  };
  require(cpu::integer_at(offsets, 0) == 0 && cpu::integer_at(offsets, count - 1) == members &&
              cpu::dispatch_integer(offsets, is_ascending),
          "the plan's offsets must ascend from 0 to the number of members");
}

void sort(const Sorted& out, const Index& index, const Array* others, const Array* padding) {
  cpu::dispatch_integer(out.offsets, [&]<class Position>() {
    if (out.order.data || out.others.data || index.length() == 0) {
      return cpu::CountingSort<Position>(out, index, others, padding).run();
    }
    cpu::dispatch_integer(index.ids, [&]<class Id>() {
      cpu::find_offsets(cpu::as<Position>(out.offsets.data), cpu::as<Id>(index.ids.data),
                        index.length(), index.size);
    });
  });
}

bool sorting_pays(const Index& index, int64_t row, bool gathers) {
  // A sort costs about as much as adding a row this long to a cell that is out of the L1 cache.
  constexpr int64_t kLongRow = 16;
  if (index.length() * row < 2 * cpu::kGrain) return false;
  if (gathers) return row >= kLongRow;
  // Members that lie in order are read as a stream, which a sort gives up. With this many for each
  // cell, the cells are few enough to stay in cache; with more than kShortSum they would be wide.
  constexpr int64_t kManyMembers = 64;
  const int64_t members = index.length() / index.size;
  return row >= 2 * kLongRow && (members < kManyMembers || members > kShortSum);
}

}  // namespace paddle_ops
