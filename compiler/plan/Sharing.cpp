#include "compiler/plan/Sharing.h"

#include "compiler/ir/SharedKernels.h"
#include "compiler/ir/Signature.h"
#include "compiler/ir/Splat.h"
#include "compiler/ir/Symbols.h"

#include "llvm/ADT/MapVector.h"

#include <numeric>

namespace pliant {
namespace {

using mlir::func::CallOp;
using mlir::func::FuncOp;

/// Fewer than this are no loop, and keep the offsets that the generators can fold.
constexpr size_t kLeastShared = 4;

/// The ops that only pick a place in a buffer. A slice of something computed may decide what is computed.
SmallVector<Operation *> placesIn(FuncOp function) {
  return llvm::filter_to_vector(llvm::make_pointer_range(function.front()), [](Operation *op) {
    return isa<graph::InsertOp>(op) ||
           (isa<graph::SliceOp>(op) && isa<mlir::BlockArgument>(behindViews(op->getOperand(0))));
  });
}

/// The starts of all its places, one after another.
Shape startsIn(FuncOp function) {
  Shape starts;
  for (Operation *op : placesIn(function))
    llvm::append_range(starts, op->getAttrOfType<graph::DimsAttr>("starts").getDims());
  return starts;
}

void setStarts(FuncOp function, ArrayRef<Dim> starts) {
  for (Operation *op : placesIn(function)) {
    int64_t rank = rankOf(op->getResult(0));
    op->setAttr("starts", graph::DimsAttr::get(op->getContext(), starts.take_front(rank)));
    starts = starts.drop_front(rank);
  }
}

/// The same text for functions that can share their code.
std::string outlineOf(FuncOp function) {
  mlir::OwningOpRef<FuncOp> blank = function.clone();
  blank->setName("any");
  setStarts(blank.get(), Shape(startsIn(function).size(), 0));
  std::string text;
  llvm::raw_string_ostream stream(text);
  blank->print(stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope());
  // An accelerator reports a fault later, and by its kernel.
  if (deviceOf(function) != Device::Cpu)
    for (Operation *site : faultSites(function))
      stream << site->getLoc();
  return text;
}

/// One start that differs among functions, as a formula of a symbol, and the symbol's value for each.
struct Offset {
  Offset(const std::string &name, ArrayRef<Dim> starts) {
    Dim least = starts.front(), step = 1;
    auto distances = llvm::map_to_vector(starts, [&](Dim each) { return (each - starts.front()).constant(); });
    if (llvm::is_contained(distances, std::nullopt)) {
      least = 0;
    } else {
      // A common step keeps what the algebra knew of the starts, such as that each begins a row.
      least = least + **llvm::min_element(distances);
      step = std::accumulate(distances.begin(), distances.end(), int64_t{0},
                             [](int64_t divisor, std::optional<int64_t> each) { return std::gcd(divisor, *each); });
    }
    values = llvm::map_to_vector(starts, [&](Dim each) { return floorDiv(each - least, step); });
    Range range = values.front().range();
    for (Dim value : values)
      range = {std::min(range.least, value.range().least), std::max(range.most, value.range().most)};
    symbol = Dim::symbol(name, range);
    start = least + step * symbol;
  }

  Dim symbol, start;
  Shape values;
};

/// Whether the offsets only move the function's reads. Fusion relied on their strides.
bool keepsStrides(FuncOp function, ArrayRef<Dim> symbols) {
  return llvm::all_of(placesIn(function), [&](Operation *op) {
    Index read = skipViews({op->getResult(0), loopIndex(shapeOf(op->getResult(0)))}).index;
    return llvm::all_of(symbols, [&](Dim symbol) {
      return llvm::all_of(read, [&](Dim position) { return position.coefficientOf(symbol).has_value(); });
    });
  });
}

class Sharer {
public:
  explicit Sharer(mlir::ModuleOp module) : b(module) {
    FuncOp main = mainOf(module);
    main.walk([&](CallOp call) { calls[call.getCallee()].push_back(call); });
    for (Dim symbol : symbolsIn(main))
      while (StringRef(symbol.str()).starts_with(stem))
        stem += "_";
  }

  /// The first function takes the place of the others.
  void share(ArrayRef<FuncOp> functions) {
    FuncOp shared = functions.front();
    SmallVector<Shape> starts = llvm::map_to_vector(functions, startsIn), values(functions.size());
    auto signatures = llvm::map_to_vector(
        functions, [&](FuncOp each) -> mlir::Attribute { return b.getStringAttr(signatureOf(each)); });
    Shape common = starts.front(), symbols;
    for (auto [position, start] : llvm::enumerate(common)) {
      Shape each = llvm::map_to_vector(starts, [at = position](const Shape &all) { return all[at]; });
      if (llvm::all_equal(each))
        continue;
      Offset offset(stem + std::to_string(symbols.size()), each);
      start = offset.start;
      symbols.push_back(offset.symbol);
      for (auto [own, value] : llvm::zip_equal(values, offset.values))
        own.push_back(value);
    }
    setStarts(shared, common);
    if (!keepsStrides(shared, symbols))
      return setStarts(shared, starts.front());

    if (!symbols.empty()) {
      setKernelDims(shared, kOffsetsAttr, symbols);
      shared->setAttr(kReplacesAttr, b.getArrayAttr(signatures));
    }
    for (auto [function, own] : llvm::zip_equal(functions, values))
      redirect(function, shared, own);
    for (FuncOp replaced : functions.drop_front())
      replaced.erase();
  }

private:
  void redirect(FuncOp from, FuncOp to, ArrayRef<Dim> offsets) {
    for (CallOp call : calls[from.getName()]) {
      call.setCallee(to.getName());
      if (!offsets.empty())
        call->setDiscardableAttr(kOffsetsAttr, b.getAttr<graph::DimsAttr>(offsets));
      if (SmallVector<std::string> faults = faultsAt(call, from); !faults.empty())
        call->setDiscardableAttr(kFaultsAttr, b.getStrArrayAttr(SmallVector<StringRef>(ArrayRef(faults))));
    }
  }

  mlir::Builder b;
  llvm::StringMap<SmallVector<CallOp>> calls;
  std::string stem = "offset"; ///< No symbol of the model starts with it.
};

} // namespace

void shareKernels(mlir::ModuleOp module) {
  llvm::MapVector<std::string, SmallVector<FuncOp>, llvm::StringMap<unsigned>> alike;
  for (FuncOp function : outlinedFunctions(module))
    if (offsetsOf(function).empty() && (!placesIn(function).empty() || !faultSites(function).empty()))
      alike[outlineOf(function)].push_back(function);
  Sharer sharer(module);
  for (auto &[outline, functions] : alike)
    if (functions.size() >= kLeastShared)
      sharer.share(functions);
}

} // namespace pliant
