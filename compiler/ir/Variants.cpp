#include "compiler/ir/Variants.h"

#include "compiler/ir/Symbols.h"
#include "compiler/support/Error.h"

namespace pliant {

using host::VariantOp;
using mlir::func::FuncOp;

mlir::LogicalResult VariantOp::verify() {
  Operation *before = (*this)->getPrevNode();
  while (llvm::isa_and_present<VariantOp>(before))
    before = before->getPrevNode();
  auto function = llvm::dyn_cast_if_present<FuncOp>(before);
  if (!function || function.getName() != getKernel())
    return emitOpError("needs to follow its function");
  auto next = llvm::dyn_cast_if_present<VariantOp>((*this)->getNextNode());
  if ((!next || next.getTarget() != getTarget()) && getGuard() != 0)
    return emitOpError("needs 0 for its guard, as the last variant for its target");
  if (Shape known = symbolsIn(function);
      !llvm::all_of(symbolsIn(*this), [&](Dim symbol) { return llvm::is_contained(known, symbol); }))
    return emitOpError("needs sizes whose symbols its function has");
  if (!llvm::all_equal({!getEntry(), !getTasks(), !getCycles(), !getScratch(), !getBuffers(), !getSizes()}))
    return emitOpError("needs all of entry, tasks, cycles, scratch, buffers and sizes, or none");
  int64_t result = llvm::count_if(function.getArgumentTypes(), llvm::IsaPred<graph::TensorType>);
  if (getBuffers() && llvm::any_of(*getBuffers(), [&](int64_t position) { return position < 0 || position > result; }))
    return emitOpError("needs buffers that a launch of its function has");
  return mlir::success();
}

SmallVector<StringRef> targetsOf(mlir::ModuleOp module) {
  auto names = module->getAttrOfType<mlir::ArrayAttr>(kTargetsAttr);
  if (!names || names.empty())
    throw CompileError("the IR is past configuration, but names no target");
  return llvm::to_vector(names.getAsValueRange<mlir::StringAttr>());
}

std::vector<AcceleratorTarget> acceleratorsOf(mlir::ModuleOp module) {
  std::vector<std::string> names;
  if (auto listed = module->getAttrOfType<mlir::ArrayAttr>(kAcceleratorsAttr))
    for (StringRef name : listed.getAsValueRange<mlir::StringAttr>())
      names.push_back(name.str());
  return findAccelerators(names);
}

SmallVector<VariantOp> variantOpsOf(FuncOp function) {
  SmallVector<VariantOp> variants;
  for (Operation *op = function->getNextNode(); llvm::isa_and_present<VariantOp>(op); op = op->getNextNode())
    variants.push_back(cast<VariantOp>(op));
  return variants;
}

Variants variantsOf(FuncOp function, StringRef target) {
  Variants variants;
  for (VariantOp op : variantOpsOf(function))
    if (op.getTarget() == target)
      variants.push_back({op.getInfo(), op.getGuard(), op.getTuned()});
  return variants;
}

void setVariants(FuncOp function, StringRef target, ArrayRef<Variant> variants) {
  mlir::ImplicitLocOpBuilder b(mlir::UnknownLoc::get(function.getContext()), function);
  b.setInsertionPointAfter(function);
  SmallVector<VariantOp> earlier = variantOpsOf(function);
  if (!earlier.empty())
    b.setInsertionPointAfter(earlier.back());
  for (const Variant &variant : variants) {
    variant.info.validate();
    VariantOp::create(b, function.getName(), target, variant.guard, variant.info).setTuned(variant.isTuned);
  }
  for (VariantOp op : earlier)
    if (op.getTarget() == target)
      op.erase();
}

Launchable launchableOf(VariantOp op) {
  if (!op.getEntry())
    throw CompileError("a variant of @" + op.getKernel().str() + " has no code, which the stage 'kernel' generates");
  return {op.getEntry()->str(),
          op.getGuard(),
          *op.getTasks(),
          *op.getCycles(),
          *op.getScratch(),
          llvm::to_vector(*op.getBuffers()),
          Shape(*op.getSizes()),
          op.getSource().value_or("").str(),
          static_cast<int64_t>(op.getPhases().value_or(1))};
}

SmallVector<Launchable> launchablesOf(FuncOp function, StringRef target) {
  SmallVector<Launchable> launchables;
  for (VariantOp op : variantOpsOf(function))
    if (op.getTarget() == target || deviceOf(function) != Device::Cpu)
      launchables.push_back(launchableOf(op));
  if (launchables.empty())
    throw CompileError("function @" + function.getName().str() + " needs a variant for " + target.str());
  return launchables;
}

void setLaunchable(VariantOp variant, const Launchable &launchable) {
  variant.setEntry(launchable.entry);
  variant.setTasks(launchable.tasks);
  variant.setCycles(launchable.cycles);
  variant.setScratch(launchable.scratch);
  variant.setBuffers(launchable.buffers);
  variant.setSizes(launchable.sizes);
  if (!launchable.source.empty()) {
    variant.setSource(launchable.source);
    variant.setPhases(launchable.phases);
  }
}

SmallVector<FuncOp> entriesFor(mlir::ModuleOp module, StringRef target) {
  auto code = module.lookupSymbol<mlir::ModuleOp>(target);
  if (!code)
    return {};
  return llvm::filter_to_vector(code.getOps<FuncOp>(), [](FuncOp function) { return function.isPublic(); });
}

} // namespace pliant
