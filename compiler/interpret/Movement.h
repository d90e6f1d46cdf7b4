// The ops that move elements without looking at them. Graph.td says what each means; `shape` is the result's. They
// throw a CompileError if the sizes do not fit.
#pragma once

#include "compiler/interpret/Storage.h"

namespace pliant::interpreter {

Array reshape(const Array &input, ArrayRef<int64_t> shape);
Array transpose(const Array &input, ArrayRef<int64_t> permutation);
Array broadcast(const Array &input, ArrayRef<int64_t> shape);
Array slice(const Array &input, ArrayRef<int64_t> starts, ArrayRef<int64_t> steps, ArrayRef<int64_t> shape);
Array pad(const Array &input, const Array &fill, ArrayRef<int64_t> low, ArrayRef<int64_t> shape);
Array concat(ArrayRef<Array> inputs, int64_t axis, ArrayRef<int64_t> shape);

} // namespace pliant::interpreter
