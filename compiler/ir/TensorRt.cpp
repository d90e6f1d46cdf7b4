#include "compiler/ir/TensorRt.h"

#include "compiler/support/Error.h"

#include "compiler/ir/TensorRtDialect.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/ir/TensorRtOps.cpp.inc"

namespace pliant {

using mlir::func::FuncOp;

template <typename Call>
static mlir::LogicalResult verifyCall(Call call, mlir::TypeRange results, mlir::SymbolTableCollection &symbols) {
  auto cluster = symbols.lookupNearestSymbolFrom<FuncOp>(call, call.getCallee());
  bool fits = cluster && isa<tensorrt::ModuleOp>(cluster->getParentOp()) && !cluster.isExternal() &&
              llvm::equal(cluster.getArgumentTypes(), call.getInputs().getTypes()) &&
              llvm::equal(cluster.getResultTypes(), results);
  return fits ? mlir::success() : call.emitOpError("needs a function of its own types in a tensorrt.module");
}

void tensorrt::TensorRtDialect::initialize() { addOperations<ModuleOp, CallOp, CallAllocOp>(); }

mlir::LogicalResult tensorrt::CallOp::verifySymbolUses(mlir::SymbolTableCollection &symbols) {
  if (!getOutputs().empty() && getNumResults() != 0)
    return emitOpError("has either results or buffers for them");
  return verifyCall(*this, getOutputs().empty() ? mlir::TypeRange(getResults()) : mlir::TypeRange(getOutputs()),
                    symbols);
}

mlir::LogicalResult tensorrt::CallAllocOp::verifySymbolUses(mlir::SymbolTableCollection &symbols) {
  return verifyCall(*this, getResultTypes(), symbols);
}

FuncOp clusterOf(Operation *call) {
  return mlir::SymbolTable::lookupNearestSymbolFrom<FuncOp>(call, call->getAttrOfType<mlir::SymbolRefAttr>("callee"));
}

bool isHostTensor(mlir::OpOperand &use) {
  return isEngineCall(use.getOwner()) && clusterOf(use.getOwner()).getArgAttr(use.getOperandNumber(), kHostTensorAttr);
}

Bounds Bounds::of(FuncOp cluster, unsigned argument) {
  StringRef name = cluster.getArgAttr(argument, kHostTensorAttr) ? kValueBoundsAttr : kShapeBoundsAttr;
  mlir::Attribute given = cluster.getArgAttr(argument, name);
  if (!given)
    return {};
  graph::TensorType type = typeOf(cluster.getArgument(argument));
  Dim count = name == kValueBoundsAttr ? type.getNumElements() : type.getRank();
  auto fits = [&](mlir::Attribute each) {
    auto list = dyn_cast<mlir::DenseI64ArrayAttr>(each);
    return list && count == list.size();
  };
  auto lists = dyn_cast<mlir::ArrayAttr>(given);
  if (!lists || lists.size() != 3 || !llvm::all_of(lists, fits))
    throw CompileError(name.str() + " needs three i64 arrays of " + count.str() + " entries: least, typical and most");
  auto list = [&](size_t which) { return cast<mlir::DenseI64ArrayAttr>(lists[which]).asArrayRef().vec(); };
  return {list(0), list(1), list(2)};
}

SmallVector<FuncOp> clustersOf(mlir::ModuleOp module) {
  SmallVector<FuncOp> clusters;
  for (tensorrt::ModuleOp engines : module.getOps<tensorrt::ModuleOp>())
    llvm::append_range(clusters, engines.getOps<FuncOp>());
  return clusters;
}

Engine engineOf(FuncOp cluster) {
  Engine engine = Engine::None;
  parseValue(cluster->getParentOfType<tensorrt::ModuleOp>().getBackend(), engine);
  return engine;
}

} // namespace pliant
