// What every kernel generator provides, for CPUs and accelerators alike. compiler/config/Generators.def lists them.
#pragma once

#include "compiler/analysis/Outlined.h"
#include "compiler/backend/Moves.h"
#include "compiler/ir/Variants.h"

namespace pliant {

/// A variant whose code is to be written.
struct Job {
  mlir::func::FuncOp function;
  CompilationInfo info;
  StringRef target;
  std::string entry;   ///< What the code is to be called.
  mlir::ModuleOp code; ///< Where a CPU's goes.
};

struct Generator {
  bool (*matches)(mlir::func::FuncOp);
  /// The heuristic's variants for a function that matches. For an accelerator, the target has only a name.
  /// Null if it is never the first to match, and something else chooses it.
  Variants (*configure)(mlir::func::FuncOp, const Target &);
  /// The tuner's moves from one of its configurations. Null if there are none.
  void (*offer)(Moves &, mlir::func::FuncOp, const Target &);
  /// Has the function take, and `calls` pass, the weights in the form that a configuration reads. Null if it reads
  /// them as they are.
  void (*prepare)(mlir::func::FuncOp, ArrayRef<mlir::func::CallOp> calls, const CompilationInfo &);
  /// Throws a CompileError if the configuration does not suit the function. Jobs of different functions run at once.
  Launchable (*emit)(const Job &);
};

#define PLIANT_GENERATOR(name, backend, ...)                                                                           \
  namespace backend {                                                                                                  \
  extern const Generator k##name;                                                                                      \
  }
#include "compiler/config/Generators.def"

const Generator &generatorOf(GeneratorId id);
/// Whether it is for the function's device, and matches the function.
bool canGenerate(GeneratorId id, mlir::func::FuncOp function);
/// All that can, in the order of the list. Throws a CompileError if there is none.
SmallVector<GeneratorId> generatorsFor(mlir::func::FuncOp function);

} // namespace pliant
