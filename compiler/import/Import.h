// Reads an ONNX model into the `graph` dialect.
#pragma once

#include "compiler/config/Providers.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <filesystem>

namespace pliant {

/// Gives a module with the main function. Its attributes are in ir/Attributes.def. Large weights stay in their files.
/// Throws a CompileError if the model is at fault.
mlir::OwningOpRef<mlir::ModuleOp> importOnnx(mlir::MLIRContext &context, const std::filesystem::path &path,
                                             const ShapeOptions &options, bool listsNodes = false);

/// The files that hold the model's external data, each once. Throws a CompileError if the model is at fault.
Paths externalDataOf(const std::filesystem::path &path);

} // namespace pliant
