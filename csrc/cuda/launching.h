// What all kernels share: working memory, and ways to deal work out to threads and join it again.
#pragma once

#include <bit>
#include <memory>

#include "core/combiners.h"
#include "core/shape.h"
// In brackets, so that the include path decides and the tests can put their own in its place.
#include <runtime.h>

namespace paddle_ops::cuda {

constexpr int64_t kBusyThreads = 1 << 18;  // about as many as a large GPU holds at once

// Working memory from torch's allocator, which is safe to release once its kernels are queued.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(int64_t bytes);
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  std::shared_ptr<void> owner_;
  char* data_ = nullptr;
};

// Divides numbers that an Int holds by one that is known before the launch.
template <class Int>
struct Divisor {
  Divisor() = default;
  explicit Divisor(int64_t divisor) : value(divisor) {}
  // Nearly all numbers fit in 32 bits, for which the compiler adds a quick path.
  DEVICE Int quotient(Int n) const { return n / value; }
  Int value;
};

// By a multiplication (Granlund and Montgomery, 1994).
template <>
struct Divisor<int32_t> {
  Divisor() = default;
  explicit Divisor(int64_t divisor)
      : value(divisor),
        shift_(std::bit_width(uint32_t(divisor - 1))),
        magic_((((uint64_t(1) << shift_) - divisor) << 32) / divisor + 1) {}
  DEVICE int32_t quotient(uint32_t n) const {
    return (uint32_t(uint64_t(n) * magic_ >> 32) + n) >> shift_;
  }
  int32_t value;

 private:
  uint32_t shift_, magic_;
};

// The threads that share one item's work are a team, and each has a seat in it. Neighbouring seats
// are `gap` threads apart, and the threads between them belong to the next items' teams.
struct Teams {
  Teams() = default;
  // Both are powers of two, and their product is at most kThreads.
  Teams(int64_t seats, int64_t gap)
      : seats(seats),
        gap(gap),
        seat_bits_(std::countr_zero(uint64_t(seats))),
        gap_bits_(std::countr_zero(uint64_t(gap))) {}

  int64_t blocks_for(int64_t items) const { return ceil_div(items, kThreads / seats); }
  DEVICE int seat(int thread) const { return thread >> gap_bits_ & (seats - 1); }
  template <class Int>
  DEVICE Int item(Int block, int thread) const {
    const int in_block = thread >> seat_bits_ & -gap | thread & (gap - 1);
    return block * (kThreads >> seat_bits_) + in_block;
  }

  // Leaves each team's combined parts with its first seat. Teams that do not fit in a warp need
  // shared memory for kThreads parts.
  template <class C, bool kFitInWarps, class T>
  DEVICE void join(const Block& block, Own<T>& parts) const {
    ROLLED for (int distance = gap * seats / 2; distance >= gap; distance /= 2) {
      if (kFitInWarps || distance < kWarp) {
        Own<T> others = block.shuffled_down(parts, distance);
        block.each([&](int thread) { parts[thread] = C::combine(parts[thread], others[thread]); });
      } else {
        T* const shared = reinterpret_cast<T*>(block.shared);
        block.step([&](int thread) { shared[thread] = parts[thread]; });
        block.step([&](int thread) {
          parts[thread] = C::combine(parts[thread], shared[thread ^ distance]);
        });
      }
    }
  }

  int seats, gap;

 private:
  int seat_bits_, gap_bits_;
};

// A kernel of independent items: body(0) ... body(items - 1).
template <class Body>
struct EachItem {
  Body body;
  int64_t items;

  DEVICE void operator()(const Block& block) const {
    block.each([&](int thread) {
      const int64_t item = int64_t(block.number) * kThreads + thread;
      if (item < items) body(item);
    });
  }
};

template <class Body>
void for_each(int64_t items, const Body& body) {
  if (items) launch(EachItem<Body>{body, items}, ceil_div(items, kThreads));
}

}  // namespace paddle_ops::cuda
