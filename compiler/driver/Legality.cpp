#include "compiler/driver/Legality.h"

#include "compiler/analysis/Outlined.h"
#include "compiler/analysis/ShapeArithmetic.h"
#include "compiler/ir/Symbols.h"
#include "compiler/ir/TensorRt.h"
#include "compiler/ir/Variants.h"

namespace pliant {
namespace {

enum Stage : uint8_t { Import, Optimize, Plan, Configure, Kernel, Host };
constexpr std::array<StringRef, 6> kStages{"import", "optimize", "plan", "configure", "kernel", "host"};

/// Whether the interpreter computes it with the weights, given that the same holds for the pure ops before it.
bool makesWeight(Operation *op) {
  return symbolsIn(op).empty() && llvm::all_of(op->getOperands(), [](Value operand) {
           Operation *source = underlying(operand).getDefiningOp();
           return source && mlir::isPure(source);
         });
}

/// These two give the fault, or null.
const char *checkInMain(Operation *op, Stage stage) {
  auto engineCall = dyn_cast<tensorrt::CallOp>(op);
  if (isa<host::ArenaOp, host::ViewOp, host::OutputOp, host::CopyOp, host::LaunchOp>(op) ||
      (engineCall && !engineCall.getOutputs().empty()))
    return stage == Host ? nullptr : "belongs to a host program";
  if (isa<mlir::func::CallOp, plan::TransferOp>(op) || engineCall)
    return stage == Host ? "has no buffer to write to" : nullptr;
  if (!llvm::isa_and_present<graph::GraphDialect>(op->getDialect()))
    return isa<mlir::func::ReturnOp, plan::UploadOp, tensorrt::CallAllocOp>(op) ? nullptr
                                                                                : "is not Pliant's to compile";
  if (stage >= Plan && isTensorOp(op) && !isa<graph::ReshapeOp>(op) && !makesWeight(op))
    return "is in no kernel, and cannot be computed when compiling";
  return nullptr;
}

const char *checkInKernel(Operation *op, Stage) {
  bool isAllowed = isa<graph::WhileOp, graph::YieldOp, mlir::func::ReturnOp>(op) ||
                   (op->getDialect() && isTensorOp(op) && !isa<graph::DecodeOp>(op));
  return isAllowed ? nullptr : "cannot be part of a kernel";
}

const char *checkOutlined(mlir::func::FuncOp function, Stage stage) {
  if (function.isExternal() || function.getNumResults() != 1)
    return "needs a body and one result";
  SmallVector<host::VariantOp> variants = variantOpsOf(function);
  if (stage >= Configure && variants.empty())
    return "has no variant";
  if (stage >= Kernel && !llvm::all_of(variants, [](host::VariantOp each) { return each.getTasks().has_value(); }))
    return "has a variant without code";
  return nullptr;
}

} // namespace

std::string whyIllegalAfter(StringRef name, mlir::ModuleOp module) {
  if (!llvm::is_contained(kStages, name))
    return "";
  auto stage = static_cast<Stage>(llvm::find(kStages, name) - kStages.begin());
  if (stage >= Configure && !module->hasAttr(kTargetsAttr))
    return "the module has no " + kTargetsAttr.str();
  std::string why;
  for (mlir::func::FuncOp function : module.getOps<mlir::func::FuncOp>()) {
    bool isOutlined = stage >= Plan && function.getName() != kMainFunction;
    if (const char *fault = isOutlined ? checkOutlined(function, stage) : nullptr)
      return llvm::formatv("@{0} {1}", function.getName(), fault);
    function.getBody().walk([&](Operation *op) {
      if (const char *fault = why.empty() ? (isOutlined ? checkInKernel : checkInMain)(op, stage) : nullptr)
        why = llvm::formatv("a {0} in @{1}, from {2}, {3}", op->getName(), function.getName(),
                            describeNode(op->getLoc()), fault);
    });
  }
  return why;
}

} // namespace pliant
