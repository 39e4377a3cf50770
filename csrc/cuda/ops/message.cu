#include "ops/message.cpp"
