// The device that a library's operators run on: here, the CPU.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

#define REGISTER_KERNELS(m) STABLE_TORCH_LIBRARY_IMPL(paddle_ops, CPU, m)

namespace paddle_ops {

// Makes a tensor's device the one that loops and allocations use. There is only one CPU.
struct DeviceScope {
  explicit DeviceScope(const torch::stable::Tensor&) {}
};

inline int32_t device_type() { return aoti_torch_device_type_cpu(); }
inline int32_t device_index() { return -1; }

// Readies fresh memory that is about to be written in full.
void prepare_pages(void* data, int64_t bytes);

// The dispatcher comes here only if every tensor is on the CPU.
inline bool is_on_this_device(const torch::stable::Tensor&) { return true; }

}  // namespace paddle_ops
