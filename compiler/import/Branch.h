// A choice between two parts of a graph, made at run time.
#pragma once

#include "compiler/import/Datum.h"

namespace pliant::importer {

/// The two arms of a branch give tensors of different ranks or element types.
struct TypesDiffer : CompileError {
  TypesDiffer(const std::string &message, Dim condition) : CompileError(message), condition(condition) {}
  Dim condition;
};

/// An operator's result has one rank if `condition`, which is 0 or 1, holds, and another if not. The node is imported
/// again for either case, together with the rest of its graph.
struct RankDepends {
  Dim condition;
  Message otherwise; ///< Stops the runs for which it holds, if that cannot be done.
};

/// What becomes of results whose ranks differ. Padding suits only the model's outputs: see Emitter::ranks.
enum class UnequalRanks : uint8_t { Throw, Pad };

/// `condition` is 0 or 1. `arm` imports what runs in either case, and gives a datum for each of `names` that is wanted.
/// An arm that throws CertainFault stops just the runs that take it. Only the one arm is imported if the condition is
/// already known. If this throws, it leaves nothing behind.
Data branch(Emitter &emitter, Dim condition, llvm::function_ref<Data(bool holds)> arm, ArrayRef<std::string> names,
            UnequalRanks ranks = UnequalRanks::Throw);

} // namespace pliant::importer
