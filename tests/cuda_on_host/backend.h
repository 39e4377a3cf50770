#pragma once
#include "cuda/backend.h"
