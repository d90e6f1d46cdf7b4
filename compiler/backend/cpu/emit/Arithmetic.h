// The elementwise functions of `graph.map`, on scalars or on 1-D vectors. All the operands of a call have one form.
//
// No input traps or is undefined, so lanes that are masked off may hold anything. The ops that are emitted, from
// `arith`, `math`, `vector` and `scf`, all become instructions on a CPU with FMA: none becomes a call.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant::cpu {

/// The type in registers for a graph element type: integers lose their signedness; i1 stays i1.
Type registerType(Type element);

/// `from` is the graph element type of the last operand, `to` that of the result.
Value emitFunction(mlir::ImplicitLocOpBuilder &b, graph::Function function, Type from, Type to,
                   mlir::ValueRange operands);

/// Of two operands. On booleans, Sum and Max are "or", and Product and Min are "and".
Value emitCombine(mlir::ImplicitLocOpBuilder &b, graph::Combiner combiner, Type element, mlir::ValueRange pair);

/// The combiner's identity, as a scalar constant.
Value emitIdentity(mlir::ImplicitLocOpBuilder &b, graph::Combiner combiner, Type element);

} // namespace pliant::cpu
