// What a host program is given, whichever host target it is lowered for.
#pragma once

#include "compiler/ir/Kernels.h"
#include "runtime/format/artifact_generated.h"

namespace pliant {

/// Whatever `value` is a reshape of.
Value underlying(Value value);

struct HostInterface {
  explicit HostInterface(mlir::ModuleOp module);

  /// The symbols, inputs and outputs, for an artifact or an export. Symbol N is in register N, and the inputs, the
  /// outputs and then the weights fill the first buffers.
  format::ModelT describePorts() const;
  size_t firstWeightBuffer() const;

  mlir::ModuleOp module;
  mlir::func::FuncOp main;
  mlir::SymbolTable functions;
  /// The sizes of the inputs.
  Shape symbols;
  /// The constants that any target reads, in the order of their first use. Targets share them.
  SmallVector<Value> weights;
};

/// Throws a CompileError unless an artifact can hold such elements, in the way that `holder` does.
format::ElementType storedType(const std::string &name, graph::TensorType holder);

} // namespace pliant
