// Reads an ONNX model into the `graph` dialect.
#pragma once

#include "compiler/config/Providers.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <filesystem>

namespace pliant {
namespace importer {
class Storage;
struct ModelDef;
} // namespace importer

/// Gives a module with the main function. Its attributes are in ir/Attributes.def. Large weights stay in their files.
/// Throws a CompileError if the model is at fault.
mlir::OwningOpRef<mlir::ModuleOp> importOnnx(mlir::MLIRContext &context, const std::filesystem::path &path,
                                             const ShapeOptions &options, bool listsNodes = false);

/// The same for a model that has been parsed from `storage`, and that messages call `name`.
mlir::OwningOpRef<mlir::ModuleOp> importParsed(mlir::MLIRContext &context, importer::Storage &storage,
                                               importer::ModelDef model, const std::string &name,
                                               const ShapeOptions &options, bool listsNodes);

/// The files that hold the model's external data, each once. Throws a CompileError if the model is at fault.
Paths externalDataOf(const std::filesystem::path &path);

} // namespace pliant
