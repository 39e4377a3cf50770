#include "ops/scatter.cpp"
