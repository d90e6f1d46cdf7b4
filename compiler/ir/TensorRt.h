// The `tensorrt` dialect, whose operations are described in TensorRt.td.
#pragma once

#include "compiler/config/Providers.h"
#include "compiler/ir/Plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

#include "compiler/ir/TensorRtDialect.h.inc"
#define GET_OP_CLASSES
#include "compiler/ir/TensorRtOps.h.inc"

namespace pliant {

inline constexpr llvm::StringLiteral kEnginesModule = "trt_engines";

struct Bounds {
  std::vector<int64_t> least, typical, most;

  /// From kValueBoundsAttr of a host tensor, or else from kShapeBoundsAttr. Empty if it has neither.
  static Bounds of(mlir::func::FuncOp cluster, unsigned argument);
};

inline bool isEngineCall(Operation *op) { return llvm::isa_and_present<tensorrt::CallOp, tensorrt::CallAllocOp>(op); }
/// For either kind of call.
mlir::func::FuncOp clusterOf(Operation *call);
/// Whether it is an engine's input that is marked with kHostTensorAttr.
bool isHostTensor(mlir::OpOperand &use);

/// In the order in which an artifact numbers them.
SmallVector<mlir::func::FuncOp> clustersOf(mlir::ModuleOp module);
Engine engineOf(mlir::func::FuncOp cluster);

/// What `device` memory is to an engine. ONNX Runtime's is the host's own.
inline Device deviceOf(Engine engine) { return engine == Engine::TensorRt ? Device::Cuda : Device::Cpu; }

} // namespace pliant
