// The processor's floating-point flags, which tell at no cost whether a loop left a type's range.
#pragma once

#include <cfenv>

namespace paddle_ops::cpu {

// The flags that f() raises on this thread. They are not passed on, and older ones stay. The
// arithmetic must be behind a call that is not inlined, or the compiler could move it.
template <class F>
int flags_raised_by(const F& f) {
  constexpr int kFlags = FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID;
  const int before = std::fetestexcept(kFlags);
  if (before) std::feclearexcept(before);
  f();
  const int raised = std::fetestexcept(kFlags);
  if (raised) std::feclearexcept(raised);
  if (before) std::feraiseexcept(before);
  return raised;
}

}  // namespace paddle_ops::cpu
