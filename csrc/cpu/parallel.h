#pragma once

#include <torch/csrc/stable/ops.h>

#include <atomic>
#include <exception>
#include <mutex>

#include "core/array.h"
#include "cpu/flags.h"

namespace paddle_ops::cpu {

// Elements that make it worth waking one more thread.
constexpr int64_t kGrain = 1 << 14;

inline thread_local bool is_worker = false;

inline int64_t threads_for(int64_t elements) {
  if (elements < 2 * kGrain || is_worker) return 1;
  return std::min<int64_t>(torch::stable::get_num_threads(), elements / kGrain);
}

// Calls f(begin, end) on ranges that cover `tasks`, on torch's threads. If several ranges throw,
// the first one's exception is the one that is raised. The caller gets their flags too.
template <class F>
void parallel(int64_t tasks, int64_t elements, const F& f) {
  const int64_t threads = std::min(tasks, threads_for(elements));
  if (threads <= 1) return f(0, tasks);
  std::mutex mutex;
  std::exception_ptr error;
  int64_t failed_at = tasks;
  std::atomic<int> flags = 0;
  torch::stable::parallel_for(0, tasks, tasks / threads, [&](int64_t begin, int64_t end) {
    is_worker = true;
    try {
      flags |= flags_raised_by([&] { f(begin, end); });
    } catch (...) {  // torch's C interface would lose the type and the message
      const std::lock_guard lock(mutex);
      if (begin < failed_at) failed_at = begin, error = std::current_exception();
    }
    is_worker = false;
  });
  if (error) std::rethrow_exception(error);
  if (flags) std::feraiseexcept(flags);
}

}  // namespace paddle_ops::cpu
