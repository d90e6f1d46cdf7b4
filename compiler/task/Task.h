// A task is a named pipeline: how to read a source, the steps that follow, and how to write the result.
#pragma once

#include "compiler/config/Options.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace pliant {

struct Step {
  std::string stage;
  std::string name;    ///< Its flag in pliant-opt, after "pliant-".
  std::string summary; ///< Empty if it repeats an earlier step.
  /// Throws a CompileError if the model is at fault.
  void (*run)(mlir::ModuleOp, const CompileOptions &);
};

/// The stage that makes the IR, and so has no steps.
inline constexpr llvm::StringLiteral kImportStage = "import";

struct Task {
  using Module = mlir::OwningOpRef<mlir::ModuleOp>;

  std::string name, summary;
  std::vector<Provider> providers;
  Module (*read)(mlir::MLIRContext &, const std::filesystem::path &source, const CompileOptions &);
  /// The files besides the source that `read` depends on. Null if there are none.
  Paths (*sideFiles)(const std::filesystem::path &source) = nullptr;
  /// Those of a stage are next to each other.
  std::vector<Step> steps;
  /// The output must appear whole or not at all. Its path is empty if only an export is wanted.
  void (*write)(const Task &, mlir::ModuleOp, const std::filesystem::path &output, const CompileOptions &);
  /// Only an artifact can be run, or cached.
  bool writesArtifact = false;
  /// Says what is wrong with IR that has been through a stage, or nothing. Null if anything goes.
  std::string (*whyIllegal)(llvm::StringRef stage, mlir::ModuleOp) = nullptr;

  /// In order, from the import on.
  Texts stages() const;
  /// Its position among those. Throws a CompileError that names the nearest if there is no such stage.
  size_t findStage(llvm::StringRef stage) const;
  /// Runs the steps of one stage, checks that they leave legal IR, and notes in the module that it has.
  void runStage(llvm::StringRef stage, mlir::ModuleOp module, const CompileOptions &options) const;
};

/// The last stage that the module has been through.
llvm::StringRef stageOf(mlir::ModuleOp module);

} // namespace pliant
