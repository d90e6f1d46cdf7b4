// The kit's pliant-opt, whose only pass is the reference interpreter: the whole of it would not fit beside the
// compiler.
#include "compiler/interpret/InterpretPass.h"
#include "compiler/ir/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::registerPass(pliant::createInterpretPass);
  mlir::DialectRegistry dialects;
  dialects.insert<pliant::graph::GraphDialect, mlir::func::FuncDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Pliant's reference interpreter\n", dialects));
}
