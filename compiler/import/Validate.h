// What can be said against a model before importing any of it.
#pragma once

#include "compiler/import/Model.h"

namespace pliant::importer {

/// Throws a CompileError unless Pliant knows the opset and every operator, and each value is defined once and before it
/// is read. One error lists all the missing operators. Messages call the model `name`.
void validateModel(const ModelDef &model, const std::string &name);

/// The part of that which refuses a node of an opset that Pliant does not know.
void validateOpset(const NodeDef &node);

} // namespace pliant::importer
