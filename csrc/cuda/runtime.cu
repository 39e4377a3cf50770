#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <cub/device/device_radix_sort.cuh>

#include "cuda/device.h"
#include "cuda/launching.h"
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

template <class Word>
int sort_pairs(std::array<Word*, 2> keys, std::array<Word*, 2> values, int64_t count, int bits) {
  cub::DoubleBuffer<Word> of_keys(keys[0], keys[1]), of_values(values[0], values[1]);
  size_t bytes = 0;
  const auto sort = [&](void* memory) {
    check_status(cub::DeviceRadixSort::SortPairs(memory, bytes, of_keys, of_values, Word(count), 0,
                                                 bits, current_stream()));
  };
  sort(nullptr);  // only asks how much memory it needs
  sort(Scratch(bytes).as<char>());
  return of_keys.selector;
}

template int sort_pairs(std::array<uint32_t*, 2>, std::array<uint32_t*, 2>, int64_t, int);
template int sort_pairs(std::array<uint64_t*, 2>, std::array<uint64_t*, 2>, int64_t, int);

}  // namespace paddle_ops::cuda
