// Which ops around a product one call of cuBLASLt or cuDNN can compute. Fusion asks this of the main function, to
// decide what a kernel holds, and the backend asks it again of that kernel, to describe the call.
#pragma once

#include "compiler/analysis/Strides.h"

#include "llvm/ADT/SmallPtrSet.h"

namespace pliant {

/// These three, and the axes of each tensor, are as LibraryCall in runtime/format/artifact.fbs has them.
enum class LibraryFormula : uint8_t { Matmul, Convolution, Attention };
enum class Activation : uint8_t { None, Relu, TanhGelu };
enum class Role : uint8_t {
  Left,
  Right,
  Result,
  Bias,
  Addend,
  Values,
  QueryLengths,
  KeyLengths,
  LeftStarts,
  RightStarts,
  ValuesStarts,
  ResultStarts
};

/// It lies in `base`, which must be in memory.
struct LibraryTensor {
  Role role;
  Value base;
  Dim offset;
  Shape sizes, strides;
};

struct LibraryForm {
  const LibraryTensor *find(Role role) const {
    const LibraryTensor *found = llvm::find_if(tensors, [&](const LibraryTensor &each) { return each.role == role; });
    return found == tensors.end() ? nullptr : found;
  }
  /// The last value that the call computes.
  Value end() const { return find(Role::Result)->base; }

  LibraryFormula formula;
  Activation activation = Activation::None;
  double scale = 1;
  SmallVector<LibraryTensor, 4> tensors;
  Shape further;
  Dim guard; ///< The call is right only where this is at least 0.
  /// The ops between its tensors, but for scalars and an attention's masks.
  llvm::SmallPtrSet<Operation *, 16> ops;
};

/// Whether a library would take this matmul or convolution, if it ran on CUDA.
bool suitsLibrary(Operation *op);

/// Whether an op may be part of a product's epilogue.
using OpFilter = llvm::function_ref<bool(Operation *)>;

/// For a product that suits a library, with the longest epilogue that the library has. A filter is described as if it
/// lay with its output channels first, which a constant one comes to do only when weights are packed.
LibraryForm formOfProduct(Operation *product, OpFilter isAllowed);

/// What `value` bounds from above by a constant, as a ReLU6 does; otherwise null. cuDNN cannot apply that bound, and
/// leaves it to the depthwise convolution that reads the result.
Value withoutUpperBound(Value value);

/// The order of axes in which cuDNN wants a filter.
SmallVector<int64_t> outputsFirst(Value filter);

} // namespace pliant
