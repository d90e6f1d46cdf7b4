#include "compiler/backend/SharedCode.h"

#include "compiler/ir/Symbols.h"

#include "llvm/Support/FormatVariadic.h"

namespace pliant {

using mlir::func::FuncOp;

bool SharedCode::isNew(FuncOp function) {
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
  for (host::VariantOp variant : variantOpsOf(function))
    stream << variant.getTarget() << variant.getInfo().str()
           << variant.getGuard().substitute([&](Dim leaf) { return numbered.at(leaf); }).serialize();
  auto [entry, isFirst] = byText.try_emplace(text, function);
  if (!isFirst)
    loans.emplace_back(function, entry->second);
  return isFirst;
}

void SharedCode::lend() const {
  for (auto [function, original] : loans) {
    std::unordered_map<Dim, Dim> own;
    for (auto [theirs, symbol] : llvm::zip_equal(symbolsIn(original), symbolsIn(function)))
      own[theirs] = symbol;
    for (auto [variant, source] : llvm::zip_equal(variantOpsOf(function), variantOpsOf(original))) {
      variant->setAttrs(source->getAttrDictionary());
      variant.setKernel(function.getName());
      renameSymbols(variant, own);
    }
  }
}

} // namespace pliant
