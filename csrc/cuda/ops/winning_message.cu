#include "ops/winning_message.cpp"
