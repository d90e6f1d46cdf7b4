// The `pliant` dialect. Its operations are described in Pliant.td.
#pragma once

#include "compiler/config/CompilationInfo.h"
#include "compiler/ir/Graph.h"

#include "mlir/IR/SymbolTable.h"

namespace pliant {
// NOLINTNEXTLINE(readability-identifier-naming): LLVM finds it by this name.
inline llvm::hash_code hash_value(const CompilationInfo &info) { return llvm::hash_value(info.str()); }
} // namespace pliant

#include "compiler/ir/PliantDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/ir/PliantAttrs.h.inc"
#define GET_OP_CLASSES
#include "compiler/ir/PliantOps.h.inc"
