#include "ops/gather.cpp"
