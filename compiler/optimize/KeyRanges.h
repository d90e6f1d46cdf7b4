#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Gives each `graph.attention` whose scores are masked the range of keys that each query sees. The mask stays in the
/// scores. A mask hides a key by adding -1e30 or less to its score, or by putting that in its place.
void findKeyRanges(mlir::ModuleOp module);

} // namespace pliant
