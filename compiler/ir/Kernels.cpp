#include "compiler/ir/Kernels.h"

#include "compiler/ir/SharedKernels.h"
#include "compiler/support/Error.h"

namespace pliant {
namespace {

template <typename Attr>
Attr requireAttr(mlir::func::FuncOp function, StringRef name) {
  if (auto attribute = function->getAttrOfType<Attr>(name))
    return attribute;
  throw CompileError("function @" + function.getName().str() + " lacks " + name.str() + ", which an earlier pass sets");
}

} // namespace

SmallVector<mlir::func::FuncOp> outlinedFunctions(mlir::ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<mlir::func::FuncOp>(),
                                [](mlir::func::FuncOp function) { return function.getName() != kMainFunction; });
}

SmallVector<mlir::func::FuncOp> functionsOn(mlir::ModuleOp module, Device device) {
  return llvm::filter_to_vector(outlinedFunctions(module),
                                [&](mlir::func::FuncOp function) { return deviceOf(function) == device; });
}

void setKernelDims(mlir::func::FuncOp function, StringRef attribute, ArrayRef<Dim> dims) {
  function->setAttr(attribute, graph::DimsAttr::get(function.getContext(), dims));
}

SmallVector<Variant> givenVariants(mlir::func::FuncOp function) {
  SmallVector<Variant> variants;
  for (auto [info, guard] : llvm::zip(variantsOf(function), kernelDims(function, kGuardsAttr)))
    variants.push_back({info, guard});
  return variants;
}

void setVariants(mlir::func::FuncOp function, ArrayRef<Variant> variants, ArrayRef<StringRef> targets) {
  mlir::Builder b(function);
  SmallVector<mlir::Attribute> infos;
  Shape guards;
  for (const Variant &variant : variants) {
    variant.info.validate();
    infos.push_back(b.getAttr<host::CompilationInfoAttr>(variant.info));
    guards.push_back(variant.guard);
  }
  function->setAttr(kVariantsAttr, b.getArrayAttr(infos));
  function->setAttr(kTargetsAttr, b.getStrArrayAttr(targets));
  setKernelDims(function, kGuardsAttr, guards);
}

ArrayRef<Dim> kernelDims(mlir::func::FuncOp function, StringRef attribute) {
  return requireAttr<graph::DimsAttr>(function, attribute).getDims();
}

SmallVector<CompilationInfo> variantsOf(mlir::func::FuncOp function) {
  SmallVector<CompilationInfo> variants;
  for (mlir::Attribute variant : requireAttr<mlir::ArrayAttr>(function, kVariantsAttr))
    if (auto info = dyn_cast<host::CompilationInfoAttr>(variant))
      variants.push_back(info.getValue());
  ArrayRef<Dim> guards = kernelDims(function, kGuardsAttr);
  if (variants.empty() || variants.size() != guards.size() || guards.back() != 0)
    throw CompileError("function @" + function.getName().str() +
                       " needs a compilation_info for each guard, and 0 as its last guard");
  return variants;
}

SmallVector<StringRef> targetsOf(Operation *functionOrModule) {
  auto names = functionOrModule->getAttrOfType<mlir::ArrayAttr>(kTargetsAttr);
  if (!names || names.empty() || !llvm::all_of(names, llvm::IsaPred<mlir::StringAttr>))
    throw CompileError("the IR is past configuration, but names no target");
  return llvm::to_vector(names.getAsValueRange<mlir::StringAttr>());
}

std::vector<AcceleratorTarget> acceleratorsOf(mlir::ModuleOp module) {
  std::vector<std::string> names;
  if (auto listed = module->getAttrOfType<mlir::ArrayAttr>(kAcceleratorsAttr))
    for (mlir::Attribute each : listed)
      if (auto name = dyn_cast<mlir::StringAttr>(each))
        names.push_back(name.str());
  return findAccelerators(names);
}

SmallVector<Launchable> launchablesOf(mlir::func::FuncOp function, StringRef target) {
  bool onCpu = deviceOf(function) == Device::Cpu;
  if (!onCpu)
    target = targetsOf(function).front();
  auto sizesOf = [&](size_t number) {
    return onCpu ? kernelDims(function, kSymbolsAttr)
                 : cast<graph::DimsAttr>(requireAttr<mlir::ArrayAttr>(function, kSizesAttr)[number]).getDims();
  };
  SmallVector<Launchable> variants;
  for (auto [number, each] : llvm::enumerate(
           llvm::zip(targetsOf(function), kernelDims(function, kGuardsAttr), kernelDims(function, kTasksAttr),
                     kernelDims(function, kCyclesAttr), kernelDims(function, kScratchAttr),
                     requireAttr<mlir::ArrayAttr>(function, kBuffersAttr))))
    if (auto [name, guard, tasks, cycles, scratch, buffers] = each; name == target)
      variants.push_back({entryName(function, number), guard, tasks, cycles, scratch,
                          cast<mlir::DenseI64ArrayAttr>(buffers).asArrayRef(), sizesOf(number)});
  if (variants.empty() || variants.back().guard != 0)
    throw CompileError("function @" + function.getName().str() + " needs a variant for " + target.str() +
                       " whose guard is 0");
  return variants;
}

SmallVector<mlir::func::FuncOp> entriesFor(mlir::ModuleOp module, StringRef target) {
  auto code = module.lookupSymbol<mlir::ModuleOp>(target);
  if (!code)
    return {};
  return llvm::filter_to_vector(code.getOps<mlir::func::FuncOp>(),
                                [](mlir::func::FuncOp function) { return function.isPublic(); });
}

std::string entryName(mlir::func::FuncOp function, size_t variant) {
  auto original = function->getAttrOfType<mlir::StringAttr>(kCodeOfAttr);
  return (original ? original.getValue() : function.getName()).str() + "." + std::to_string(variant);
}

Value returnedBy(mlir::func::FuncOp function) { return function.front().getTerminator()->getOperand(0); }

Value resultOf(mlir::func::FuncOp function) {
  auto insert = returnedBy(function).getDefiningOp<graph::InsertOp>();
  return insert ? insert.getPart() : returnedBy(function);
}

Dim returnedOffset(mlir::func::FuncOp function, ArrayRef<Dim> index) {
  Value returned = returnedBy(function);
  Index place(index);
  if (auto insert = returned.getDefiningOp<graph::InsertOp>())
    for (auto [position, start] : llvm::zip_equal(place, insert.getStarts()))
      position = position + start;
  return offsetOf(place, shapeOf(returned));
}

Operation *findAnchor(mlir::func::FuncOp function) {
  for (Operation &op : llvm::reverse(function.front()))
    if (isa<graph::AttentionOp, graph::MatmulOp, graph::ConvOp, graph::WhileOp>(op) || isSequential(&op))
      return &op;
  return nullptr;
}

Index indexAfterEpilogue(Value anchor, Value result, ArrayRef<Dim> index) {
  // Fusion made sure that every path from the anchor moves an element to the same place.
  Index target(index);
  for (Value step = anchor; step != result; step = step.user_begin()->getResult(0))
    target = resultIndex(*step.user_begin(), target);
  return target;
}

SmallVector<Operation *> faultSites(mlir::func::FuncOp function) {
  return llvm::filter_to_vector(llvm::make_pointer_range(function.front()),
                                llvm::IsaPred<graph::GatherOp, graph::ScatterOp>);
}

} // namespace pliant
