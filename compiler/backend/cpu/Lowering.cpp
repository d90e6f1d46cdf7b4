#include "compiler/backend/cpu/Lowering.h"

#include "compiler/backend/Passes.h"
#include "compiler/backend/cpu/emit/Checkpoints.h"
#include "compiler/support/Error.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"

namespace pliant {

void registerKernelDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect, mlir::LLVM::LLVMDialect,
                  mlir::math::MathDialect, mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
}

std::unique_ptr<llvm::Module> cpu::lowerToLlvm(mlir::func::FuncOp entry, llvm::LLVMContext &context) {
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(entry.getLoc());
  mlir::func::FuncOp copy = entry.clone();
  module->push_back(copy);
  copy.walk([&](mlir::func::CallOp call) {
    if (!module->lookupSymbol(call.getCalleeAttr())) {
      auto callee = mlir::func::FuncOp::create(call.getLoc(), call.getCallee(), call.getCalleeType());
      callee.setPrivate();
      module->push_back(callee);
    }
  });
  placeCheckpoints(copy);

  mlir::LLVMTypeConverter types(entry.getContext());
  mlir::RewritePatternSet patterns(entry.getContext());
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::populateMathToLLVMConversionPatterns(types, patterns);
  mlir::populateVectorToLLVMConversionPatterns(types, patterns);
  mlir::populateFuncToLLVMConversionPatterns(types, patterns);
  mlir::LLVMConversionTarget target(*entry.getContext());
  target.addLegalOp<mlir::ModuleOp>();

  // Any failure is final, so there is no use in recording how to undo each rewrite.
  mlir::ConversionConfig config;
  config.allowPatternRollback = false;
  std::unique_ptr<llvm::Module> lowered;
  if (succeeded(mlir::applyFullConversion(module.get(), target, std::move(patterns), config)))
    lowered = mlir::translateModuleToLLVMIR(module.get(), context, entry.getName());
  if (!lowered)
    throw InternalError("kernel " + entry.getName().str() + " cannot be lowered to LLVM");
  expandCheckpoints(*lowered->getFunction(entry.getName()));
  return lowered;
}

} // namespace pliant
