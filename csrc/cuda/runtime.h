// All that the kernels need from CUDA. tests/cuda_on_host has a stand-in for this file, with which
// the same kernels run on the host.
#pragma once

#include <cuda_runtime.h>
#include <torch/headeronly/macros/Macros.h>

#include <cstdint>

#define DEVICE __device__ __forceinline__
// Stops the kernel, and with it every later one, before it can use a bad id.
#define DEVICE_ASSERT(condition) CUDA_KERNEL_ASSERT(condition)

namespace paddle_ops::cuda {

constexpr int kThreads = 256;

// A kernel is a struct whose operator() runs one block, as steps that all its threads take.
struct Block {
  int64_t number;
  int64_t count;
  char* shared;

  // Runs f(thread) on each thread, and then waits for all of them.
  template <class F>
  DEVICE void step(const F& f) const {
    f(int(threadIdx.x));
    __syncthreads();
  }
};

template <class Kernel>
__global__ void __launch_bounds__(kThreads) run(const __grid_constant__ Kernel kernel) {
  extern __shared__ __align__(16) char shared[];
  kernel(Block{blockIdx.x, gridDim.x, shared});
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

// A stable sort on the low `bits` of the keys.
void sort_pairs(const uint64_t* keys, uint64_t* sorted_keys, const int64_t* values,
                int64_t* sorted_values, int64_t count, int bits);

}  // namespace paddle_ops::cuda
