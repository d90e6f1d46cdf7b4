#include "compiler/ir/Host.h"

#include "compiler/ir/Plan.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "compiler/ir/PliantDialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/ir/PliantAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/ir/PliantOps.cpp.inc"

namespace pliant::host {

void PliantDialect::initialize() {
  addAttributes<CompilationInfoAttr, StateAttr>();
  addOperations<
#define GET_OP_LIST
#include "compiler/ir/PliantOps.cpp.inc"
      >();
}

void CompilationInfoAttr::print(mlir::AsmPrinter &printer) const {
  std::string text = getValue().str();
  printer << text.substr(text.find('<'));
}

mlir::Attribute CompilationInfoAttr::parse(mlir::AsmParser &parser, Type) {
  StringRef text = static_cast<mlir::DialectAsmParser &>(parser).getFullSymbolSpec();
  try {
    return get(parser.getContext(), CompilationInfo::parse("#pliant." + text.str()));
  } catch (const CompileError &error) {
    parser.emitError(parser.getNameLoc(), error.what());
    return {};
  }
}

mlir::LogicalResult ViewOp::verify() {
  return getOffset().size() == 1 && getArena().getDefiningOp<ArenaOp>() ? mlir::success()
                                                                        : emitOpError("needs an arena and one offset");
}

mlir::LogicalResult LaunchOp::verifySymbolUses(mlir::SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<mlir::func::FuncOp>(*this, getKernelAttr());
  auto isTensor = [](Type type) { return isa<graph::TensorType>(type); };
  bool fits = kernel && kernel.getResultTypes() == ArrayRef<Type>(getOutput().getType()) &&
              llvm::equal(llvm::make_filter_range(kernel.getArgumentTypes(), isTensor), getInputs().getTypes());
  if (!fits)
    return emitOpError("needs a function of its operands' types");
  auto isAtHand = [&](Value operand) { return deviceOf(operand) == deviceOf(kernel); };
  return llvm::all_of(getOperands(), isAtHand) ? mlir::success() : emitOpError("needs operands on its kernel's device");
}

} // namespace pliant::host
