#include "compiler/tuning/PaddedSignatures.h"

#include "compiler/analysis/Signature.h"
#include "compiler/ir/Attributes.h"

namespace pliant {

using mlir::func::CallOp;
using mlir::func::FuncOp;

/// For each node of a call, what is the same with padding and without. None for a kernel of maps alone.
static SmallVector<std::string> keysOf(CallOp call, FuncOp function) {
  Operation *anchor = findAnchor(function);
  if (!anchor && function.getOps<graph::ReduceOp>().empty())
    return {};
  std::array<Dim, 3> extents = extentsOf(function);
  Value result = anchor ? anchor->getResult(0) : resultOf(function);
  std::string kind =
      llvm::formatv("{0} {1} {2} {3} {4} ", anchor ? anchor->getName().stripDialect() : "reduce", elementOf(result),
                    rankOf(result), extents[1].constant().value_or(0), extents[2].constant().value_or(0));
  return llvm::map_to_vector(nodeNames(call.getLoc()), [&](const std::string &node) { return kind + node; });
}

void notePaddedSignatures(mlir::ModuleOp module, mlir::ModuleOp padded) {
  mlir::SymbolTable functions(padded);
  mlir::NamedAttrList noted;
  llvm::DenseMap<Operation *, mlir::StringAttr> signatures;
  mainOf(padded).walk([&](CallOp call) {
    auto function = functions.lookup<FuncOp>(call.getCallee());
    if (!signatures.contains(function))
      signatures[function] = mlir::StringAttr::get(module.getContext(), signatureOf(function));
    // A node's views are copied into later kernels, so the first to name it is its own.
    for (const std::string &key : keysOf(call, function))
      if (!noted.get(key))
        noted.set(key, signatures[function]);
  });
  module->setAttr(kPaddedSignaturesAttr, noted.getDictionary(module.getContext()));
}

llvm::SetVector<StringRef> paddedSignaturesOf(FuncOp function) {
  auto module = function->getParentOfType<mlir::ModuleOp>();
  llvm::SetVector<StringRef> signatures;
  if (auto noted = module->getAttrOfType<mlir::DictionaryAttr>(kPaddedSignaturesAttr))
    mainOf(module).walk([&](CallOp call) {
      if (call.getCallee() == function.getName())
        for (const std::string &key : keysOf(call, function))
          if (auto signature = noted.getAs<mlir::StringAttr>(key))
            signatures.insert(signature);
    });
  return signatures;
}

} // namespace pliant
