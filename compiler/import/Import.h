// Reads an ONNX model into the `graph` dialect.
#pragma once

#include "compiler/config/Options.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <filesystem>

namespace pliant {

/// Gives a module with the main function and the attributes of compiler/ir/Source.h. Large weights stay in their files.
/// Applies the options `dims`, `constants` and `valueBounds`. Throws a CompileError if the model is at fault.
mlir::OwningOpRef<mlir::ModuleOp> importOnnx(mlir::MLIRContext &context, const std::filesystem::path &path,
                                             const CompileOptions &options);

} // namespace pliant
