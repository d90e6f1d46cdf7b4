// The reference for weights that stay quantised, and for the rounding of what multiplies them.
#pragma once

#include "compiler/interpret/Interpreter.h"

namespace pliant::interpreter {

Array unpack(graph::UnpackOp op, ArrayRef<Array> inputs);
/// What a matmul's `rounding` does to its left operand.
Array roundInRuns(const Array &input, int64_t run);

} // namespace pliant::interpreter
