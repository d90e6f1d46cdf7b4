// Arrays on the GPU, which come and go through DLPack.
#pragma once

#include "python/native/Support.h"

namespace pliant::python {

bool isOnCuda(nb::handle value);

/// Fills in all of `input` but its name, and returns what keeps that valid.
nb::object borrowFromCuda(nb::handle value, pliant_input &input);

/// Makes an array that owns a tensor on the GPU, and clears `tensor` once it does.
nb::object adoptOnCuda(pliant_tensor *&tensor);

} // namespace pliant::python
