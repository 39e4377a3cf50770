#include "core/memory.cpp"
