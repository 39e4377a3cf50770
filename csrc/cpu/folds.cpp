#include "cpu/folds.h"

namespace paddle_ops::cpu {

#define DEFINE(C, T) template struct PlainFolds<C, T>;
COMMON_FOLDS(DEFINE)

}  // namespace paddle_ops::cpu
