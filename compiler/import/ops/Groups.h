// Products in which each row chooses its own weights from among several groups, as a token chooses its experts.
#pragma once

#include "compiler/import/Tensor.h"

namespace pliant::importer {

/// Calls `body` once for each group that any row of `x` has chosen, on just those rows. `choices` is [rows, k], and the
/// caller vouches that they are below `groups`. Gives [rows, k, the columns of `body`'s results].
Tensor byGroup(Tensor x, Tensor choices, Dim groups, llvm::function_ref<Tensor(Dim group, Tensor rows)> body);

/// [groups, outputs, n] as one matrix of n columns, in which each group starts at a multiple of 16 rows.
Tensor stackGroups(Tensor perGroup);

/// The weights of all the groups side by side. Constant ones are packed as a whole when compiling, and a product reads
/// only its group's panels: see ir/Columns.h.
class GroupedWeights {
public:
  /// From what `stackGroups` gives, or values computed from that. Make it outside `byGroup`'s body.
  GroupedWeights(Tensor stacked, Dim outputs) : matrix(stacked.transpose({1, 0})), outputs(outputs) {}

  Tensor times(Tensor rows, Dim group) const;

private:
  Tensor matrix;
  Dim outputs;
};

} // namespace pliant::importer
