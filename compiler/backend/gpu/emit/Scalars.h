// Types, constants and the elementwise functions as text. Operands must be names or literals, as they may be repeated.
#pragma once

#include "compiler/backend/gpu/emit/Code.h"

namespace pliant::gpu {

/// The prelude's name for it.
Text typeName(Type element);
Text literal(mlir::TypedAttr scalar);

/// `from` is the type of the last operand. The result is to be assigned to a `to`.
Text applyFunction(graph::Function function, Type from, Type to, ArrayRef<Text> operands);
Text combine(graph::Combiner combiner, Type element, const Text &a, const Text &b);
Text identityOf(graph::Combiner combiner, Type element);

} // namespace pliant::gpu
