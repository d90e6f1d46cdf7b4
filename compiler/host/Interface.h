// What a host program is given, whichever host target it is lowered for.
#pragma once

#include "compiler/analysis/Outlined.h"
#include "compiler/ir/TensorRt.h"
#include "compiler/ir/Variants.h"
#include "runtime/format/artifact_generated.h"

namespace pliant {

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
  /// The variants of the functions on accelerators, by their Launchable::entry: their positions in
  /// Model.device_kernels.
  llvm::StringMap<uint32_t> deviceKernels;
  /// The positions of the clusters in Model.engines.
  llvm::DenseMap<Operation *, uint32_t> engines;
};

inline format::Device storedDevice(Device device) { return static_cast<format::Device>(device); }

/// The shape that the host program gives an output. Each axis that its kPortRankAttr drops has the size PLIANT_NO_AXIS.
Shape reportedShape(host::OutputOp output);

/// What an engine is told of a call: the shape of each input, and then of each buffer that it is to fill.
Shape sizesFor(Operation *engineCall);

/// Throws a CompileError unless an artifact can hold such elements, in the way that `holder` does.
format::ElementType storedType(const std::string &name, graph::TensorType holder);

} // namespace pliant
