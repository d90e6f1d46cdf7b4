// What the primitives do to small integer and boolean tensors whose elements are Dims.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant::importer {

/// These are 1 where the comparison holds and 0 elsewhere.
Dim isLess(Dim a, Dim b);
Dim isEqual(Dim a, Dim b);
/// `condition` is 0 or 1.
Dim choose(Dim condition, Dim ifTrue, Dim ifFalse);

/// Whether a value comes from data that may be negative, and not only from sizes.
bool usesSignedData(Dim value);

/// The values of an integer type, as far as a Dim can hold them.
Range rangeOf(Type integer);

/// Whether `evaluateOnDims` knows this op. Says nothing about its operands.
bool worksOnDims(Operation *op);

/// The row-major elements of an op's result from those of its operands; all have static shapes and hold integers. The
/// elements are not yet wrapped into the result's type. None if Dims cannot express them.
std::optional<Shape> evaluateOnDims(Operation *op, ArrayRef<Shape> operands);

} // namespace pliant::importer
