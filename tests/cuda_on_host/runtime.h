// Stands in for csrc/cuda/runtime.h, so that the kernels run on the host, one thread at a time.
// Blocks and threads take their turns in a new order each time, so a result that depends on the
// order, as after a missing barrier or a race, differs from the right one.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <random>
#include <stdexcept>
#include <tuple>
#include <vector>

#define DEVICE inline
#define DEVICE_ASSERT(condition) \
  if (!(condition)) throw std::out_of_range("device-side assert: " #condition)
#define UNROLLED
#define ROLLED

// Launches and sorts so far, which tests read.
extern "C" {
[[gnu::visibility("default"), gnu::used]] inline int64_t host_counters[2];
}

namespace paddle_ops::cuda {

constexpr int kThreads = 256, kWarp = 32;
constexpr int64_t kMaxReach = 400'000;  // so that ordinary tests are cut into pieces too

// Calls f(0) ... f(count - 1), from a random start, forwards or backwards.
template <class F>
void in_any_order(int64_t count, const F& f) {
  static thread_local std::minstd_rand random;
  const int64_t start = random() % count, step = random() % 2 ? 1 : count - 1;
  for (int64_t i = 0, at = start; i < count; ++i, at = (at + step) % count) f(at);
}

template <class T>
using Own = std::array<T, kThreads>;

struct Block {
  uint32_t number;
  char* shared;

  template <class F>
  void step(const F& f) const {
    in_any_order(kThreads, f);
  }

  template <class F>
  void each(const F& f) const {
    step(f);
  }

  template <class T>
  Own<T> shuffled_down(Own<T> own, int distance) const {
    for (int thread = 0; thread < kThreads; ++thread) {
      if (thread % kWarp + distance < kWarp) own[thread] = own[thread + distance];
    }
    return own;
  }
};

template <class Kernel>
void launch(const Kernel& kernel, int64_t blocks, int64_t shared_bytes = 0) {
  static_assert(sizeof(Kernel) <= 4096 && std::is_trivially_copyable_v<Kernel>);
  if (blocks < 1 || blocks > INT32_MAX || shared_bytes > 48 * 1024) {
    throw std::runtime_error("CUDA would refuse this launch");
  }
  ++host_counters[0];
  in_any_order(blocks, [&](uint32_t number) {
    std::vector<char> shared(shared_bytes, 0x55);
    kernel(Block{number, shared.data()});
  });
}

template <class Word>
Word atomic_swap_if(Word* address, Word expected, Word desired) {
  const Word found = *address;
  if (found == expected) *address = desired;
  return found;
}

template <class T>
void atomic_add(T* address, T x) {
  *address = plus(*address, x);
}

// As PTX's atom.add.f32 does in global memory, this flushes subnormal inputs and results.
inline void atomic_add(float* address, float x) {
  const auto flushed = [](float a) { return std::fpclassify(a) == FP_SUBNORMAL ? 0 * a : a; };
  *address = flushed(flushed(*address) + flushed(x));
}

inline void atomic_max(int64_t* address, int64_t x) { *address = std::max(*address, x); }

template <class T>
T* in_global_memory(T* pointer) {
  return pointer;
}

// Like CUB, it ends in either buffer and may leave anything in the other.
template <class Word>
int sort_pairs(std::array<Word*, 2> keys, std::array<Word*, 2> values, int64_t count, int bits) {
  ++host_counters[1];
  std::vector<std::pair<Word, Word>> pairs(count);
  for (int64_t i = 0; i < count; ++i) pairs[i] = {keys[0][i], values[0][i]};
  std::ranges::stable_sort(pairs, {},
                           [&](auto pair) { return uint64_t(pair.first) << (64 - bits); });
  const int last = (bits + 7) / 8 % 2;
  for (int64_t i = 0; i < count; ++i) {
    keys[!last][i] = values[!last][i] = -1;
    std::tie(keys[last][i], values[last][i]) = pairs[i];
  }
  return last;
}

}  // namespace paddle_ops::cuda
