#include "compiler/analysis/Columns.h"

#include "compiler/ir/Encoding.h"

namespace pliant {

Columns columnsBehind(Value operand) {
  auto slice = operand.getDefiningOp<graph::SliceOp>();
  if (!slice || rankOf(slice) != 2 || !slice.getType().getStaticShape() || !typeOf(slice.getInput()).getStaticShape())
    return {operand, 0};
  Dim first = slice.getStarts()[1];
  bool fits = shapeOf(slice)[0] == shapeOf(slice.getInput())[0] && slice.getStarts()[0] == 0 &&
              slice.getSteps() == ArrayRef<Dim>({1, 1}) && !first.constant() && mod(first, Coding::kColumns) == 0;
  return fits ? Columns{slice.getInput(), first} : Columns{operand, 0};
}

} // namespace pliant
