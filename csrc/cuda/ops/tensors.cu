#include "ops/tensors.cpp"
