// All that the kernels need from CUDA. tests/cuda_on_host has a stand-in for this file, with which
// the same kernels run on the host.
#pragma once

#include <cuda_runtime.h>
#include <torch/headeronly/macros/Macros.h>

#include <array>
#include <cstdint>
#include <cstring>

#define DEVICE __device__ __forceinline__
// Stops the kernel, and with it every later one, before it can use a bad id.
#define DEVICE_ASSERT(condition) CUDA_KERNEL_ASSERT(condition)
// An array stays in registers only if every loop over it is unrolled.
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

namespace paddle_ops::cuda {

constexpr int kThreads = 256, kWarp = 32;
constexpr int64_t kMaxReach = INT32_MAX;  // of one launch, in elements and in bytes of an operand

// A value that each thread of a block has for itself.
template <class T>
struct Own {
  T value;
  DEVICE T& operator[](int) { return value; }
};

// A kernel is a struct whose operator() runs one block, as steps that all its threads take.
struct Block {
  uint32_t number;
  char* shared;

  // Runs f(thread) on each thread.
  template <class F>
  DEVICE void each(const F& f) const {
    f(int(threadIdx.x));
  }

  // The same, and then waits for all of them, as any use of shared memory needs.
  template <class F>
  DEVICE void step(const F& f) const {
    each(f);
    __syncthreads();
  }

  // Gives each thread the value of the one `distance` further on in its warp, or else its own.
  template <class T>
  DEVICE Own<T> shuffled_down(Own<T> own, int distance) const {
    uint32_t words[(sizeof(T) + 3) / 4] = {};
    std::memcpy(words, &own.value, sizeof(T));
    UNROLLED for (uint32_t& word : words) word = __shfl_down_sync(~0u, word, distance);
    std::memcpy(&own.value, words, sizeof(T));
    return own;
  }
};

// Without the bound of two blocks, ptxas spills registers to make room for more.
template <class Kernel>
__global__ void __launch_bounds__(kThreads, 2) run(const __grid_constant__ Kernel kernel) {
  extern __shared__ __align__(16) char shared[];
  kernel(Block{blockIdx.x, shared});
}

cudaStream_t current_stream();
void check_status(cudaError_t status);

template <class Kernel>
void launch(const Kernel& kernel, int64_t blocks, int64_t shared_bytes = 0) {
  run<<<blocks, kThreads, shared_bytes, current_stream()>>>(kernel);
  check_status(cudaGetLastError());
}

// For unsigned integers of 2, 4 and 8 bytes.
template <class Word>
DEVICE Word atomic_swap_if(Word* address, Word expected, Word desired) {
  if constexpr (sizeof(Word) == 8) {
    return atomicCAS(reinterpret_cast<unsigned long long*>(address), expected, desired);
  } else {
    return atomicCAS(address, expected, desired);
  }
}

DEVICE void atomic_add(float* address, float x) { atomicAdd(address, x); }
DEVICE void atomic_add(double* address, double x) { atomicAdd(address, x); }
DEVICE void atomic_add(int32_t* address, int32_t x) { atomicAdd(address, x); }
DEVICE void atomic_add(int64_t* address, int64_t x) {
  atomicAdd(reinterpret_cast<unsigned long long*>(address), x);
}
DEVICE void atomic_max(int64_t* address, int64_t x) {
  atomicMax(reinterpret_cast<long long*>(address), x);
}

// Tells the compiler which memory a pointer is into, so that its atomics need not wait for an
// answer.
template <class T>
DEVICE T* in_global_memory(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

// A stable sort of pairs on the low `bits` of their keys, for uint32_t and uint64_t. The pairs
// start in the first of two buffers. Returns the one in which they end.
template <class Word>
int sort_pairs(std::array<Word*, 2> keys, std::array<Word*, 2> values, int64_t count, int bits);

}  // namespace paddle_ops::cuda
