// A loop that one kernel can run from start to end, as that of an LSTM is. Each trip multiplies a state by a matrix,
// and maps the product to the next states. No row ever reads another, so each thread can take some rows through all the
// trips without waiting for the others.
#pragma once

#include "compiler/ir/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

struct Recurrence {
  /// `op` may be null.
  static std::optional<Recurrence> match(Operation *op);

  graph::WhileOp loop;
  graph::MatmulOp product; ///< Of an argument of the body, by a matrix from outside it.
  Dim trip;                ///< The symbol that counts from 0.
  Dim trips;
  Dim rows, columns; ///< Of everything that the body yields.
};

/// The symbols that an outlined function gets from its caller: all that it uses, except those that its loop defines.
Shape symbolsTakenBy(mlir::func::FuncOp function);

} // namespace pliant
