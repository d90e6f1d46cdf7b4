#include "compiler/analysis/Signature.h"

#include "compiler/analysis/Pages.h"
#include "compiler/analysis/Pivots.h"
#include "compiler/ir/Symbols.h"
#include "compiler/shape/Namesakes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

namespace pliant {
namespace {

using mlir::func::FuncOp;

/// The attributes of an op as a signature spells them. For encodings, that was fixed by version 1 of the tuning file.
mlir::DictionaryAttr spelledAttributes(Operation &op) {
  mlir::Builder b(&op);
  mlir::NamedAttrList spelled(op.getAttrDictionary());
  spelled.erase(kInHalvesAttr);
  auto take = [&](StringRef name) { return llvm::cast_if_present<graph::EncodingAttr>(spelled.erase(name)); };
  if (graph::EncodingAttr rows = take("lhs_as"); rows && rows.getBlock() > 0)
    spelled.set("rounding", b.getI64IntegerAttr(rows.getBlock()));
  else if (rows)
    spelled.set("pliant.may_round", b.getUnitAttr());
  if (graph::EncodingAttr weights = take("rhs_as"))
    spelled.set("pliant.stored_as", mlir::TypeAttr::get(weights.getCode()));
  if (graph::EncodingAttr codes = take("encoding")) {
    spelled.set("zero", b.getI64IntegerAttr(codes.getZero()));
    if (codes.getLevels())
      spelled.set("levels", codes.getLevels());
  }
  return spelled.getDictionary(op.getContext());
}

/// Writes a function with its symbols numbered in the order of their first use.
class CanonicalText {
public:
  explicit CanonicalText(FuncOp function) {
    // Within a formula the order of symbols depends on their names, so those that stand alone are numbered first.
    function.walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        for (Dim size : shapeOf(operand))
          if (size.isSymbol())
            renamed(size);
    });
    for (mlir::BlockArgument parameter : function.getArguments())
      if (isa<graph::TensorType>(parameter.getType())) {
        out << (function.getArgAttr(parameter.getArgNumber(), kConstantAttr) ? "constant" : "input");
        define(parameter);
      }
    for (Operation &op : function.front())
      add(op);
  }

  std::string text;

private:
  Dim renamed(Dim symbol) {
    return names.try_emplace(symbol, Dim::symbol("s" + std::to_string(names.size()))).first->second;
  }

  void add(ArrayRef<Dim> dims) {
    for (Dim dim : dims) {
      for (const Atom *leaf : dim.leaves())
        renamed(Dim::of(leaf));
      out << ' ' << dim.substitute([&](Dim leaf) { return renamed(leaf); }).str();
    }
  }

  void add(Operation &op) {
    out << op.getName();
    for (Value operand : op.getOperands())
      out << " %" << numbers.lookup(operand);
    for (mlir::NamedAttribute attribute : spelledAttributes(op)) {
      out << ' ' << attribute.getName().getValue() << '=';
      if (auto dims = dyn_cast<graph::DimsAttr>(attribute.getValue()))
        add(dims.getDims());
      else
        out << attribute.getValue();
    }
    if (auto loop = dyn_cast<graph::WhileOp>(op)) {
      for (Value state : loop.getBody()->getArguments())
        define(state);
      for (Operation &inner : *loop.getBody())
        add(inner);
    }
    for (Value result : op.getResults())
      define(result);
  }

  void define(Value tensor) {
    numbers.try_emplace(tensor, numbers.size());
    out << ' ' << elementOf(tensor);
    add(shapeOf(tensor));
    out << '\n';
  }

  llvm::raw_string_ostream out{text};
  std::unordered_map<Dim, Dim> names;
  llvm::DenseMap<Value, size_t> numbers;
};

/// Makes it the function that it would be if axes of one name were equal, so that both are tuned as one.
void mergeNamesakes(FuncOp function) {
  std::unordered_map<Dim, Dim> declared;
  for (Dim symbol : symbolsIn(function))
    if (asDeclared(symbol) != symbol)
      declared[symbol] = asDeclared(symbol);
  if (declared.empty())
    return;
  renameSymbols(function, declared);
  for (Operation &op : llvm::make_early_inc_range(function.front()))
    if (isa<graph::BroadcastOp, graph::ReshapeOp>(op) && op.getOperand(0).getType() == op.getResult(0).getType()) {
      op.getResult(0).replaceAllUsesWith(op.getOperand(0));
      op.erase();
    }
}

/// Key ranges change how much of an attention runs, but not how it is best tuned. Parameters that only they read go
/// too.
mlir::OwningOpRef<FuncOp> withoutKeyRanges(FuncOp function) {
  mlir::OwningOpRef<FuncOp> copy = function.clone();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(copy->front())))
    if (isa<graph::AttentionOp>(op))
      op.setOperands({op.getOperand(0), op.getOperand(1)});
    else if (mlir::isOpTriviallyDead(&op))
      op.erase();
  for (unsigned number : llvm::reverse(llvm::seq(copy->getNumArguments())))
    if (Value parameter = copy->getArgument(number);
        isa<graph::TensorType>(parameter.getType()) && parameter.use_empty())
      (void)copy->eraseArgument(number);
  return copy;
}

mlir::OwningOpRef<FuncOp> withoutPivots(FuncOp function) {
  mlir::OwningOpRef<FuncOp> copy = function.clone();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(copy->front()))) {
    if (appliesPivot(&op))
      op.getResult(0).replaceAllUsesWith(op.getOperand(0));
    if (mlir::isOpTriviallyDead(&op))
      op.erase();
  }
  return copy;
}

} // namespace

std::string signatureOf(FuncOp original) {
  constexpr size_t kDigestBytes = 6;
  mlir::OwningOpRef<FuncOp> copy = withoutPivots(withoutKeyRanges(withoutPages(original).get()).get());
  FuncOp function = copy.get();
  mergeNamesakes(function);
  auto digest = llvm::SHA256::hash(llvm::arrayRefFromStringRef(CanonicalText(function).text));
  auto sizes = llvm::map_to_vector(extentsOf(function), [](Dim size) { return size.constant() ? size.str() : "?"; });
  Operation *anchor = findAnchor(function);
  return (anchor ? anchor->getName().stripDialect().str() : "loops") + " " +
         formatElement(elementOf(resultOf(function))) + " " + llvm::join(sizes, "x") + " " +
         llvm::toHex(ArrayRef(digest).take_front(kDigestBytes), /*LowerCase=*/true);
}

Dim termsOf(Operation *op) {
  if (auto conv = llvm::dyn_cast_if_present<graph::ConvOp>(op))
    return product(shapeOf(conv.getFilter()).drop_back());
  if (auto window = llvm::dyn_cast_if_present<graph::WindowOp>(op))
    return product(Shape(window.getSizes()));
  return llvm::isa_and_present<graph::MatmulOp, graph::AttentionOp>(op) ? shapeOf(op->getOperand(0)).back() : 0;
}

std::array<Dim, 3> extentsOf(FuncOp function) {
  Operation *anchor = findAnchor(function);
  ArrayRef<Dim> shape = shapeOf(anchor ? anchor->getResult(0) : resultOf(function));
  Dim depth = 1;
  if (llvm::isa_and_present<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>(anchor))
    depth = termsOf(anchor);
  else if (mlir::OwningOpRef<FuncOp> plain = withoutPivots(function); !plain->getOps<graph::ReduceOp>().empty())
    for (graph::ReduceOp first = *plain->getOps<graph::ReduceOp>().begin(); int64_t axis : first.getAxes())
      depth = depth * shapeOf(first.getInput())[axis];
  return {shape.empty() ? 1 : product(shape.drop_back()), shape.empty() ? 1 : shape.back(), depth};
}

} // namespace pliant
