#pragma once

#include "compiler/config/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

struct Step {
  llvm::StringLiteral stage;
  llvm::StringLiteral name; ///< Its flag in pliant-opt.
  llvm::StringLiteral summary;
  void (*run)(mlir::ModuleOp, const CompileOptions &);
};

/// The stage that makes the IR, and so has no steps.
inline constexpr llvm::StringLiteral kImportStage = "import";

/// All that happens between import and the artifact, in order.
llvm::ArrayRef<Step> pipeline();
llvm::SmallVector<llvm::StringRef> stageNames();

/// Runs the steps of one stage, and notes in the module that it has.
void runStage(llvm::StringRef stage, mlir::ModuleOp module, const CompileOptions &options);
/// The last stage that the module has been through.
llvm::StringRef stageOf(mlir::ModuleOp module);

void registerDialects(mlir::DialectRegistry &registry);

} // namespace pliant
