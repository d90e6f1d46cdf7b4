// ONNX asks for nodes in topological order, but tools that edit graphs often leave them otherwise.
#pragma once

#include "compiler/import/Model.h"

#include "llvm/ADT/SmallVector.h"

namespace pliant::importer {

/// Its inputs, and what its subgraphs read from outside themselves.
llvm::SmallVector<llvm::StringRef> namesReadBy(const NodeDef &node);

/// Moves each node that is read too early in front of its first reader. Nodes that are in order stay so. A cycle is
/// left for `validateModel` to report.
void sortNodes(GraphDef &graph);

} // namespace pliant::importer
