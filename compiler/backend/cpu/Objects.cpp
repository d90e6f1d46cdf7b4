#include "compiler/backend/cpu/Objects.h"

#include "compiler/backend/Passes.h"
#include "compiler/backend/cpu/emit/Checkpoints.h"
#include "compiler/codegen/Object.h"
#include "compiler/ir/Graph.h"
#include "compiler/support/Error.h"
#include "compiler/support/Parallel.h"
#include "compiler/support/Progress.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"

namespace pliant {
namespace {

/// The generators have tiled and vectorised already; what is left is to tidy their index arithmetic. Nothing here turns
/// a loop into a call to memset or memcpy.
constexpr std::string_view kLlvmPasses =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,loop-mssa(licm,loop-rotate,licm),"
    "early-cse<memssa>,instcombine<no-verify-fixpoint>)";

using mlir::func::FuncOp;
using Equivalence = mlir::OperationEquivalence;

/// Kernels that look different often come to the same code, as may two variants of one.
SmallVector<SmallVector<FuncOp>> groupEqual(mlir::ModuleOp code) {
  SmallVector<SmallVector<FuncOp>> groups;
  std::unordered_map<size_t, SmallVector<size_t>> byHash;
  for (FuncOp function : code.getOps<FuncOp>()) {
    llvm::hash_code hash(0);
    function.getBody().walk([&](Operation *op) {
      hash = llvm::hash_combine(hash,
                                Equivalence::computeHash(op, Equivalence::ignoreHashValue, Equivalence::ignoreHashValue,
                                                         Equivalence::IgnoreLocations));
    });
    SmallVector<size_t> &candidates = byHash[hash];
    size_t *equal = llvm::find_if(candidates, [&](size_t group) {
      return Equivalence::isRegionEquivalentTo(&groups[group].front().getBody(), &function.getBody(),
                                               Equivalence::IgnoreLocations);
    });
    if (equal == candidates.end()) {
      equal = &candidates.emplace_back(groups.size());
      groups.emplace_back();
    }
    groups[*equal].push_back(function);
  }
  return groups;
}

/// A module of LLVM IR that holds just this generated function.
std::unique_ptr<llvm::Module> lowerToLlvm(FuncOp entry, llvm::LLVMContext &context) {
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(entry.getLoc());
  FuncOp copy = entry.clone();
  module->push_back(copy);
  copy.walk([&](mlir::func::CallOp call) {
    if (!module->lookupSymbol(call.getCalleeAttr())) {
      auto callee = FuncOp::create(call.getLoc(), call.getCallee(), call.getCalleeType());
      callee.setPrivate();
      module->push_back(callee);
    }
  });
  cpu::placeCheckpoints(copy);

  mlir::LLVMTypeConverter types(entry.getContext());
  mlir::RewritePatternSet patterns(entry.getContext());
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::populateMathToLLVMConversionPatterns(types, patterns);
  mlir::populateVectorToLLVMConversionPatterns(types, patterns);
  mlir::populateFuncToLLVMConversionPatterns(types, patterns);
  mlir::LLVMConversionTarget target(*entry.getContext());
  target.addLegalOp<mlir::ModuleOp>();

  // Any failure is final, so there is no use in recording how to undo each rewrite.
  mlir::ConversionConfig config;
  config.allowPatternRollback = false;
  std::unique_ptr<llvm::Module> lowered;
  if (succeeded(mlir::applyFullConversion(module.get(), target, std::move(patterns), config)))
    lowered = mlir::translateModuleToLLVMIR(module.get(), context, entry.getName());
  if (!lowered)
    throw InternalError("kernel " + entry.getName().str() + " cannot be lowered to LLVM");
  cpu::expandCheckpoints(*lowered->getFunction(entry.getName()));
  return lowered;
}

std::string compileGroup(ArrayRef<FuncOp> equal, const Target &target,
                         llvm::function_ref<std::string(StringRef)> symbolOf) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  FuncOp first = equal.front();
  std::unique_ptr<llvm::Module> module = lowerToLlvm(first, context);
  for (FuncOp other : equal.drop_front())
    llvm::GlobalAlias::create(symbolOf(other.getName()), module->getFunction(first.getName()));
  for (llvm::Function &function : *module)
    if (!function.isIntrinsic())
      function.setName(symbolOf(function.getName()));
  return compileObject(*module, target, kLlvmPasses);
}

} // namespace

void registerKernelDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect, mlir::LLVM::LLVMDialect,
                  mlir::math::MathDialect, mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
}

std::vector<std::string> compileKernels(mlir::ModuleOp module, const Target &target,
                                        llvm::function_ref<std::string(StringRef)> symbolOf) {
  auto code = module.lookupSymbol<mlir::ModuleOp>(target.name);
  if (!code)
    return {};
  SmallVector<SmallVector<FuncOp>> groups = groupEqual(code);
  std::vector<std::string> objects(groups.size());
  std::atomic<size_t> done = 0;
  forEachInParallel(groups.size(), [&](size_t i) {
    objects[i] = compileGroup(groups[i], target, symbolOf);
    Progress::set(llvm::formatv("{0} of {1} kernels", ++done, groups.size()));
  });
  return objects;
}

} // namespace pliant
