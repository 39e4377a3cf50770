#include "ops/maximum.cpp"
