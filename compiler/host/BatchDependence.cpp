#include "compiler/host/BatchDependence.h"

#include "compiler/analysis/Outlined.h"
#include "compiler/ir/Encoding.h"
#include "compiler/ir/TensorRt.h"
#include "compiler/ir/Variants.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant {
namespace {

/// Whether an op combines or compares floats of different rows, or moves rows. Integers that cross rows are positions
/// and counts, as in a mask or a choice of experts.
bool mixesRows(Operation *op, llvm::function_ref<bool(Dim)> spansRows) {
  if (op->getNumOperands() == 0 || op->getNumResults() != 1)
    return false;
  ArrayRef<Dim> input = shapeOf(op->getOperand(0));
  auto anyAxis = [&](auto isCrossed) {
    return elementOf(op->getOperand(0)).isFloat() && llvm::any_of(llvm::seq(std::ssize(input)), [&](int64_t axis) {
             return spansRows(input[axis]) && isCrossed(axis);
           });
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](graph::ReduceOp reduce) {
        return anyAxis([&](int64_t axis) { return llvm::is_contained(reduce.getAxes(), axis); });
      })
      .Case([&](graph::WindowOp window) { return anyAxis([&](int64_t axis) { return window.getSizes()[axis] > 1; }); })
      .Case([&](graph::SliceOp slice) {
        return anyAxis([&](int64_t axis) { return slice.getStarts()[axis] != 0 || slice.getSteps()[axis] != 1; });
      })
      .Case<graph::ScanOp, graph::SortOp>(
          [&](auto each) { return anyAxis([&](int64_t axis) { return std::cmp_equal(axis, each.getAxis()); }); })
      .Case<graph::MatmulOp, graph::AttentionOp>([&](Operation *) {
        return spansRows(input.back()) || (spansRows(input.end()[-2]) && spansRows(shapeOf(op->getResult(0)).back()));
      })
      .Default(false);
}

bool addsFloats(Operation &op) {
  auto reduce = dyn_cast<graph::ReduceOp>(op);
  const bool adds = reduce ? llvm::is_contained({graph::Combiner::Sum, graph::Combiner::Product}, reduce.getCombiner())
                           : isa<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>(op);
  return adds && elementOf(op.getResult(0)).isFloat();
}

/// On an accelerator, whether two variants might divide a sum among threads in different ways.
bool mayShareSumsDifferently(const CompilationInfo &one, CompilationInfo other) {
  other.translation.indexBits = one.translation.indexBits;
  return one != other || one.lowering.split > 1;
}

/// Empty if a kernel's result is the same with either of two variants, the first of which is tried first.
StringRef whyResultsDiffer(mlir::func::FuncOp function, host::VariantOp earlier, host::VariantOp later) {
  CompilationInfo one = earlier.getInfo(), other = later.getInfo();
  Sums sums = formOf(one.translation.generator).sums;
  if (earlier.getTarget() == later.getTarget())
    sums = std::max(sums, formOf(other.translation.generator).sums);
  else if (sums != Sums::ByLibrary)
    return "";
  if (sums == Sums::ByLibrary)
    return "a library computes it, by an algorithm of its own choice";
  if (sums == Sums::AmongThreads && llvm::any_of(function.front(), addsFloats) && mayShareSumsDifferently(one, other))
    return "its sizes decide how the accelerator's threads share its sums";
  if (sums == Sums::Transformed)
    return "its sizes decide whether it uses Winograd's method, and which";
  const bool roundsAlike = (one.lowering.staging == Staging::Rows) == (other.lowering.staging == Staging::Rows);
  if (earlier.getTuned() && (sums != Sums::InOrder || !roundsAlike))
    return "the tuning file gives it other configurations at other sizes";
  return "";
}

/// Empty if all of a kernel's variants add in the same order, or exactly.
StringRef whyVariantsDiffer(mlir::func::FuncOp function) {
  if (isByteProduct(findAnchor(function)))
    return "";
  SmallVector<host::VariantOp> variants = variantOpsOf(function);
  for (auto [earlier, later] : llvm::zip(variants, llvm::drop_begin(variants)))
    if (StringRef why = whyResultsDiffer(function, earlier, later); !why.empty())
      return why;
  return "";
}

} // namespace

BatchDependence findBatchDependence(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  mlir::SymbolTable functions(module);
  Shape batches;
  // An input with no elements only gives a state's length.
  for (Value input : main.getArguments())
    if (rankOf(input) > 0 && shapeOf(input)[0].isSymbol() && typeOf(input).getNumElements() != 0)
      batches.push_back(shapeOf(input)[0]);
  auto spansRows = [&](Dim size) { return llvm::any_of(batches, [&](Dim batch) { return size.uses(batch); }); };

  BatchDependence found;
  main.walk([&](Operation *call) {
    // A kernel that several launches share has the locations of the first one's nodes. Any other is named by its last.
    auto note = [&](Operation *op, StringRef reason) {
      SmallVector<std::string> launched = nodeNames(call->getLoc()), own = nodeNames(op->getLoc());
      bool isFirst = op == call || op->getParentOfType<mlir::func::FuncOp>().getLoc() == call->getLoc();
      if (!launched.empty())
        found.try_emplace(isFirst && !own.empty() ? own[0] : launched.back(), reason);
    };
    if (isEngineCall(call))
      note(call, "another engine computes it");
    auto launch = dyn_cast<host::LaunchOp>(call);
    if (!launch)
      return;
    auto function = functions.lookup<mlir::func::FuncOp>(launch.getKernel());
    function.getBody().walk([&](Operation *op) {
      if (mixesRows(op, spansRows))
        note(op, "the model itself mixes rows there");
    });
    if (StringRef why = whyVariantsDiffer(function); !why.empty())
      note(findAnchor(function) ? findAnchor(function) : call, why);
  });
  return found;
}

} // namespace pliant
