#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/optimize/padding/Packing.h"
#include "compiler/optimize/padding/Padding.h"
#include "compiler/rewrite/Cleanup.h"
#include "compiler/shape/Namesakes.h"
#include "compiler/support/UniqueName.h"

namespace pliant {

using namespace padding;

static Dim freshCount(mlir::func::FuncOp main, Dim positions) {
  llvm::StringMap<int> taken;
  for (Dim symbol : symbolsIn(main))
    taken[symbol.str()] = 1;
  return Dim::symbol(uniqueName(taken, "live"), {0, std::min(positions.range().most, kAnySize.most)});
}

static std::string whyDense(mlir::OpOperand *use) {
  if (!use)
    return "its linear layers cannot be told from its attention";
  if (isa<mlir::func::ReturnOp>(use->getOwner()))
    return "the output '" + sourceNameOf(use->get()) + "' has every position; --padding zero lets those be 0";
  return describeNode(use->getOwner()->getLoc()) + " reads it";
}

bool skipPadding(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  mlir::Builder b(module);
  SmallVector<mlir::Attribute> reports;
  bool hasPacked = false;
  forEachSequence(main, [&](Sequence &sequence) {
    Reads reads(sequence);
    llvm::MapVector<Operation *, Layout> ops = choosePacked(sequence, reads);
    auto texts = [&](auto &&range) { return b.getStrArrayAttr(llvm::to_vector_of<StringRef>(range)); };
    Dim positions = product(sequence.grid);
    mlir::NamedAttrList report;
    report.set("mask", texts(llvm::map_to_vector(sequence.maskInputs, sourceNameOf)));
    report.set("positions", b.getStringAttr(asDeclared(positions).str()));

    SmallVector<Location> nodes;
    for (Operation *op : llvm::make_first_range(ops))
      nodes.push_back(op->getLoc());
    report.set("skipped_in", texts(nodeNames(b.getFusedLoc(nodes))));
    if (reads.denseUse || ops.empty())
      report.set("computed_because", b.getStringAttr(whyDense(reads.denseUse)));
    if (!ops.empty()) {
      Dim count = freshCount(main, positions);
      report.set("live", b.getStringAttr(count.str()));
      pack(sequence, reads, ops, reads.buildLive(), count);
      hasPacked = true;
    }
    reports.push_back(report.getDictionary(b.getContext()));
  });
  if (reports.empty())
    return false;
  module->setAttr(kPaddingAttr, b.getArrayAttr(reports));
  removeRedundantOps(main);
  return hasPacked;
}

} // namespace pliant
