// Turns a model's inputs into the arguments of the main function.
#pragma once

#include "compiler/config/Providers.h"
#include "compiler/import/Scope.h"

namespace pliant::importer {

/// Adds an argument to `entry` for each input that is bound neither by an initializer nor by an option, defines the
/// inputs in `scope`, and returns the arguments' attributes.
SmallVector<mlir::DictionaryAttr> importInputs(const GraphDef &graph, const ShapeOptions &options, mlir::Block &entry,
                                               Scope &scope);

/// The inputs that have an initializer which a caller may override, as dictionaries of `name`, `dtype` and `shape`.
mlir::ArrayAttr describeOverridable(mlir::Builder &builder, const ModelDef &model);

/// The attributes of an argument or result of the main function.
mlir::DictionaryAttr describePort(mlir::Builder &builder, StringRef name, DataType type);

} // namespace pliant::importer
