// The ops that combine many elements into one. Graph.td says what each means; `shape` is the result's. Floats
// accumulate in double.
#pragma once

#include "compiler/interpret/Storage.h"

namespace pliant::interpreter {

/// Tap k of position i lies at i*strides + k*dilations - low.
struct Sliding {
  ArrayRef<int64_t> strides, dilations, low;
};

Array reduce(graph::Combiner combiner, const Array &input, ArrayRef<int64_t> shape);
Array window(graph::Combiner combiner, const Array &input, ArrayRef<int64_t> sizes, const Sliding &sliding,
             ArrayRef<int64_t> shape);
Array scan(graph::Combiner combiner, const Array &input, int64_t axis);
/// Along the last axis.
Array softmax(const Array &input, bool zeroNans);
Array matmul(const Array &lhs, const Array &rhs, ArrayRef<int64_t> shape);
Array conv(const Array &input, const Array &filter, const Sliding &sliding, int64_t groups, ArrayRef<int64_t> shape);

} // namespace pliant::interpreter
