// How the IR remembers the model that it came from.
#pragma once

#include "compiler/ir/Attributes.h"
#include "compiler/ir/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// The function that is the model. Each size of its arguments is a number or a bare symbol.
inline constexpr llvm::StringLiteral kMainFunction = "main";

/// Throws CompileError if the module has no main function.
mlir::func::FuncOp mainOf(mlir::ModuleOp module);

/// What users call the elements of an argument or result of the main function that has these `attributes`.
std::string portElementName(mlir::DictionaryAttr attributes, graph::TensorType type);

/// The location of every op that a source node became.
Location nodeLocation(mlir::MLIRContext *context, StringRef name, StringRef type);
/// The names of the source nodes behind a location, which may be fused, each once.
SmallVector<std::string> nodeNames(Location location);
/// What the source calls a value of a function: its port, or the output of the last node that made it.
std::string sourceNameOf(Value tensor);
/// "Gather (node 'embed')", for the first source node behind a location.
std::string describeNode(Location location);

} // namespace pliant
