// Turns a model's inputs into the arguments of the main function.
#pragma once

#include "compiler/config/Providers.h"
#include "compiler/import/Scope.h"

namespace pliant::importer {

/// Adds an argument to `entry` for each input that is neither an initializer nor bound by an option, defines the inputs
/// in `scope`, and returns the arguments' attributes.
SmallVector<mlir::DictionaryAttr> importInputs(const GraphDef &graph, const ShapeOptions &options, mlir::Block &entry,
                                               Scope &scope);

/// The attributes of an argument or result of the main function.
mlir::DictionaryAttr describePort(mlir::Builder &builder, StringRef name, DataType type);

} // namespace pliant::importer
