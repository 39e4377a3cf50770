#include "ops/reduce.cpp"
