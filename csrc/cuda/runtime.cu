#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <cub/device/device_radix_sort.cuh>

#include "cuda/backend.h"
#include "cuda/device.h"
#include "cuda/runtime.h"

namespace paddle_ops::cuda {

cudaStream_t current_stream() {
  void* stream;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(device_index(), &stream));
  return static_cast<cudaStream_t>(stream);
}

void check_status(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
  }
}

void sort_pairs(const uint64_t* keys, uint64_t* sorted_keys, const int64_t* values,
                int64_t* sorted_values, int64_t count, int bits) {
  size_t bytes = 0;
  const auto sort = [&](void* memory) {
    check_status(cub::DeviceRadixSort::SortPairs(memory, bytes, keys, sorted_keys, values,
                                                 sorted_values, count, 0, bits, current_stream()));
  };
  sort(nullptr);  // only asks how much memory it needs
  sort(Scratch(bytes).as<char>());
}

}  // namespace paddle_ops::cuda
