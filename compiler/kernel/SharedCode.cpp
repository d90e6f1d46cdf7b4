#include "compiler/kernel/SharedCode.h"

#include "compiler/ir/SharedKernels.h"
#include "compiler/ir/Symbols.h"

#include "llvm/Support/FormatVariadic.h"

namespace pliant::kernel {

using mlir::func::FuncOp;

FuncOp SharedCode::findOriginal(FuncOp function) {
  // Code takes its symbols in their canonical order, which these names keep.
  std::unordered_map<Dim, Dim> numbered;
  for (auto [number, symbol] : llvm::enumerate(symbolsIn(function)))
    numbered[symbol] = Dim::symbol(llvm::formatv("s{0:x8}", number).str(), symbol.range());
  mlir::OwningOpRef<FuncOp> blank = function.clone();
  blank->setName("any");
  blank.get()->removeAttr(kReplacesAttr);
  renameSymbols(blank.get(), numbered);
  std::string text;
  llvm::raw_string_ostream stream(text);
  blank->print(stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope());
  return byText.try_emplace(text, function).first->second;
}

void borrowCode(FuncOp function, FuncOp original) {
  Shape theirs = symbolsIn(original), own = symbolsIn(function);
  auto renamed = [&](Dim dim) {
    return dim.substitute([&](Dim leaf) { return own[llvm::find(theirs, leaf) - theirs.begin()]; });
  };
  for (StringRef attribute : {kSymbolsAttr, kTasksAttr, kCyclesAttr, kScratchAttr})
    setKernelDims(function, attribute, llvm::map_to_vector(kernelDims(original, attribute), renamed));
  function->setAttr(kBuffersAttr, original->getAttr(kBuffersAttr));
  function->setAttr(kCodeOfAttr, original.getNameAttr());
}

} // namespace pliant::kernel
