#include "ops/product_division.cpp"
