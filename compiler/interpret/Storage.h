// Where the elements of an Array come from.
#pragma once

#include "compiler/interpret/Interpreter.h"

namespace pliant::interpreter {

using Sizes = SmallVector<int64_t>;

int64_t elementBytes(Type element);
/// Throws a CompileError if a size is negative or the count overflows.
int64_t countElements(ArrayRef<int64_t> shape);
/// In elements.
Sizes rowMajorStrides(ArrayRef<int64_t> shape);

/// An array whose elements its maker has yet to write, through `data`.
struct FreshArray {
  FreshArray(Type element, ArrayRef<int64_t> shape);
  Array array;
  std::byte *data;
};

Array fromAttribute(mlir::DenseElementsAttr attribute);
/// Throws a CompileError if the file no longer holds what the attribute says.
Array readWeight(graph::WeightAttr weight, Type element, ArrayRef<int64_t> shape);

} // namespace pliant::interpreter
