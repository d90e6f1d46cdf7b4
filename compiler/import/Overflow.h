// A result of a 16-bit type stays in f32 from node to node, where it does not overflow when its own type would. That
// is the better answer, except to a model that tests for overflow: its guard would miss, and the value would become
// infinite later, unguarded. So what such a test looks at is rounded after all.
#pragma once

#include "compiler/import/Types.h"

namespace pliant::importer {

/// Notes that `result`, which a node has just computed, may hold values that its type cannot. A constant overflows at
/// once, since a test of it would be folded too.
Tensor leaveUnrounded(Tensor result);

/// A comparison that the model itself makes. It sees an infinity or a NaN wherever the operands' types would have one.
Tensor compareInOwnType(Function comparison, Tensor a, Operand b);

/// Rounds the noted results that those comparisons need. Call it once, when the whole function has been imported.
void roundWhatIsTested(Emitter &emitter, Operation *function);

} // namespace pliant::importer
