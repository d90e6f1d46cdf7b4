#include "compiler/engine/Profile.h"

#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/support/Error.h"

namespace pliant {
namespace {

using mlir::func::FuncOp;

/// Visits the symbols that a function binds straight from an argument, with that argument's name.
void forEachBoundSymbol(FuncOp function, llvm::function_ref<void(Dim, const std::string &)> visit) {
  for (graph::BindOp bind : function.getOps<graph::BindOp>())
    if (Value input = underlying(bind.getInput()); isa<mlir::BlockArgument>(input))
      for (Dim symbol : bind.getSymbols())
        visit(symbol, sourceNameOf(input));
}

void forEachDimension(FuncOp function, llvm::function_ref<void(Dim)> visit) {
  for (Type type : function.getArgumentTypes())
    if (auto tensor = dyn_cast<graph::TensorType>(type))
      for (Dim size : tensor.getShape())
        if (size.isSymbol())
          visit(size);
}

} // namespace

Profile::Profile(FuncOp function) : context(function.getContext()) {
  forEachDimension(function, [&](Dim symbol) { flags[symbol] = "--dim " + symbol.str() + "=LEAST:MOST"; });
  forEachBoundSymbol(function, [&](Dim symbol, const std::string &input) {
    flags[symbol] = "--value-bounds " + input + "=LEAST:MOST";
  });
}

bool Profile::canBound(Dim symbol) const { return isBounded(symbol) || flags.contains(symbol); }

void Profile::requireBounds(ArrayRef<Dim> dims) const {
  for (Dim dim : dims)
    for (const Atom *leaf : dim.leaves())
      if (Dim symbol = Dim::of(leaf); !isBounded(symbol))
        throw CompileError("TensorRT needs bounds below 2^31 for the dimension '" + symbol.str() + "'" +
                           (flags.contains(symbol) ? "; give " + flags.at(symbol) : ""));
}

mlir::Attribute Profile::boundsOf(ArrayRef<Dim> dims, const TypicalSizes &typical) const {
  Bounds bounds;
  for (Dim dim : dims) {
    if (!isBounded(dim))
      return {};
    Range range = dim.range();
    // A size is not negative, whatever its formula could give.
    bounds.least.push_back(dim.isSymbol() ? range.least : std::max<int64_t>(range.least, 0));
    bounds.most.push_back(std::max(range.most, bounds.least.back()));
    bounds.typical.push_back(std::clamp(typical.of(dim), bounds.least.back(), bounds.most.back()));
  }
  mlir::Builder b(context);
  return b.getArrayAttr({b.getDenseI64ArrayAttr(bounds.least), b.getDenseI64ArrayAttr(bounds.typical),
                         b.getDenseI64ArrayAttr(bounds.most)});
}

void applyPromises(mlir::ModuleOp module, const ShapeOptions &options) {
  if (!options.constants.empty())
    throw CompileError("--constant is for ONNX models; in IR, write a graph.constant");
  std::unordered_map<Dim, Dim> promised;
  std::set<std::string> dimensions, inputs;
  forEachDimension(mainOf(module), [&](Dim symbol) {
    if (auto found = options.dims.find(*dimensions.insert(symbol.str()).first); found != options.dims.end())
      promised[symbol] = Dim::symbol(
          symbol.atom()->name,
          {found->second.least, std::max(found->second.least, std::min(found->second.most, kAnySize.most))});
  });
  forEachBoundSymbol(mainOf(module), [&](Dim symbol, const std::string &input) {
    auto found = options.valueBounds.find(*inputs.insert(input).first);
    if (found == options.valueBounds.end())
      return;
    if (found->second.least == found->second.most)
      throw CompileError("--value-bounds leaves '" + input + "' one value; in IR, write that number instead");
    promised[symbol] = Dim::symbol(symbol.str(), {found->second.least, found->second.most});
  });
  for (const std::string &name : llvm::make_first_range(options.dims))
    if (!dimensions.contains(name))
      throw CompileError("--dim names '" + name + "', but @main has no such dimension");
  for (const std::string &name : llvm::make_first_range(options.valueBounds))
    if (!inputs.contains(name))
      throw CompileError("--value-bounds names '" + name + "', but @main binds no such argument");

  renameSymbols(module, promised);
}

} // namespace pliant
