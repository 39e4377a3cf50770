#include "ops/diagonal.cpp"
