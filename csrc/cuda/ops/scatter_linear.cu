#include "ops/scatter_linear.cpp"
