// Reads StableHLO into the `graph` dialect.
#pragma once

#include "compiler/import/Import.h"

namespace pliant {

/// As importOnnx, from the function @main. The attributes `pliant.name` and `pliant.dims` of its arguments and results
/// name the ports and their dynamic sizes. A constant with `pliant.offset` lies there in the file of `weightsOf`.
mlir::OwningOpRef<mlir::ModuleOp> importStableHlo(mlir::MLIRContext &context, const std::filesystem::path &path,
                                                  const ShapeOptions &options, bool listsNodes);

/// The source's name with ".data" added, if there is such a file.
Paths weightsOf(const std::filesystem::path &path);

} // namespace pliant
