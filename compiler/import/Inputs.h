// Turns a model's inputs into the arguments of the main function.
#pragma once

#include "compiler/config/Options.h"
#include "compiler/import/Scope.h"

namespace pliant::importer {

/// Adds an argument to `entry` for each input that is neither an initializer nor bound by an option, defines the inputs
/// in `scope`, and returns the arguments' names. Applies the options `dims`, `constants` and `valueBounds`.
SmallVector<std::string> importInputs(const GraphDef &graph, const CompileOptions &options, mlir::Block &entry,
                                      Scope &scope);

} // namespace pliant::importer
