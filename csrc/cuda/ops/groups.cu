#include "ops/groups.cpp"
