#pragma once

#include "compiler/import/stablehlo/Op.h"

namespace pliant::importer::hlo {

/// The result of a call of JAX's `floor_divide` or `remainder` on sizes, as one `floordiv` or `mod`. Inlined, their
/// corrections of signs would make a formula that doubles with each strided layer. None for any other call.
std::optional<Tensor> divideSizes(Op &call);

} // namespace pliant::importer::hlo
