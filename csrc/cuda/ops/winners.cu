#include "ops/winners.cpp"
