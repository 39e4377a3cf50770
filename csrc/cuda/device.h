// The device that a library's operators run on: here, a GPU.
#pragma once

#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

#define REGISTER_KERNELS(m) STABLE_TORCH_LIBRARY_IMPL(paddle_ops, CUDA, m)

namespace paddle_ops {

inline int32_t device_type() { return aoti_torch_device_type_cuda(); }
inline int32_t device_index() { return torch::stable::accelerator::getCurrentDeviceIndex(); }

void prepare_pages(void* data, int64_t bytes);

inline bool is_on_this_device(const torch::stable::Tensor& tensor) {
  return tensor.is_cuda() && tensor.get_device_index() == device_index();
}

// Makes a tensor's device the one that loops and allocations use. A tensor that is not on a GPU is
// refused as soon as it is read.
struct DeviceScope : torch::stable::accelerator::DeviceGuard {
  explicit DeviceScope(const torch::stable::Tensor& tensor)
      : DeviceGuard(tensor.is_cuda() ? tensor.get_device_index() : device_index()) {}
};

}  // namespace paddle_ops
