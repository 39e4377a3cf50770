#include "ops/scatter_product.cpp"
