#include "compiler/ir/State.h"

#include "compiler/support/Error.h"

namespace pliant {
namespace {

/// On a result: the other three fields.
constexpr llvm::StringLiteral kFeedsAttr = "pliant.feeds";

} // namespace

SmallVector<StatePair> statePairsOf(mlir::func::FuncOp main) {
  SmallVector<StatePair> pairs;
  for (unsigned number = 0; number < main.getNumResults(); ++number)
    if (auto fields = main.getResultAttrOfType<mlir::DenseI64ArrayAttr>(number, kFeedsAttr)) {
      int64_t inputs = main.getNumArguments();
      if (fields.size() != 3 || fields[0] < 0 || fields[0] >= inputs || fields[2] < -1 || fields[2] >= inputs)
        throw CompileError(kFeedsAttr.str() + " needs an input, an axis, and the input of the length or -1");
      pairs.push_back({number, fields[0], fields[1], fields[2]});
    }
  return pairs;
}

void markStatePair(mlir::func::FuncOp main, const StatePair &pair) {
  main.setResultAttr(pair.output, kFeedsAttr,
                     mlir::Builder(main).getDenseI64ArrayAttr({pair.input, pair.axis, pair.lengthInput}));
}

} // namespace pliant
