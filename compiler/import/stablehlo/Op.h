// One StableHLO operation while it is imported. MLIR knows nothing of it, so nothing about it has been verified.
#pragma once

#include "compiler/import/Storage.h"

namespace pliant::importer::hlo {

/// What all the blocks of a module share.
struct Program {
  Program(Emitter &emitter, Storage &storage, Operation *module, std::string weightsFile)
      : emitter(emitter), storage(storage), functions(module), weightsFile(std::move(weightsFile)) {}

  Emitter &emitter;
  Storage &storage;
  mlir::SymbolTable functions;
  std::string weightsFile;
  llvm::DenseMap<Operation *, std::string> names;
  int64_t opsImported = 0, depth = 0;
};

/// The values of one run through a block.
class Frame {
public:
  /// A *lifted* frame runs a region that was written for scalars on whole tensors, element by element.
  Frame(Program &program, const Frame *outer, bool isLifted) : program(program), isLifted(isLifted), outer(outer) {}

  /// Gives the operands of the terminator, and refuses any other `count` of them.
  Tensors run(mlir::Region &region, ArrayRef<Tensor> arguments, std::optional<size_t> count = std::nullopt);
  Tensor lookUp(Value value) const;

  Program &program;
  const bool isLifted;

private:
  void import(Operation &source);

  const Frame *outer;
  llvm::DenseMap<Value, Tensor> values;
};

/// Named attributes: an operation's, or the fields of one such as `#stablehlo.gather<offset_dims = [1]>`.
class Fields {
public:
  explicit Fields(mlir::NamedAttrList all) : all(std::move(all)) {}

  mlir::Attribute find(StringRef name) const { return all.get(name); }
  int64_t integer(StringRef name, std::optional<int64_t> byDefault = std::nullopt) const;
  /// Row-major, and empty if it is absent.
  Axes integers(StringRef name) const;
  /// Refuses any other count, unless it is absent and there is a value to repeat.
  Axes integers(StringRef name, int64_t count, std::optional<int64_t> byDefault = std::nullopt) const;
  /// A string, a symbol, or the value of an enum. Empty if it is absent.
  StringRef word(StringRef name) const;
  /// What stands between the angle brackets of one of StableHLO's own attributes.
  StringRef bodyOf(StringRef name) const;
  Fields record(StringRef name) const;

private:
  mlir::NamedAttrList all;
};

Fields fieldsOf(Operation *source);

class Op : public Fields {
public:
  Op(Operation *source, Frame &frame) : Fields(fieldsOf(source)), source(source), frame(frame) {}

  Emitter &emitter() const { return frame.program.emitter; }
  Tensor input(size_t number) const;
  Tensors inputs(size_t first = 0) const;
  /// An input that holds `count` sizes.
  Shape sizes(size_t number, int64_t count) const;
  /// A list of sizes that is an attribute, or an input in the operation's dynamic form.
  Shape list(StringRef name, size_t input, int64_t count, std::optional<int64_t> byDefault = std::nullopt) const;
  mlir::RankedTensorType resultType() const;
  DataType resultElement() const;
  /// Refuses a dynamic one.
  Shape resultShape() const;
  mlir::Region &region(size_t number) const;

  /// These run a region, which must give `count` values.
  Tensors run(size_t number, ArrayRef<Tensor> arguments, size_t count) const;
  Tensors runLifted(size_t number, ArrayRef<Tensor> arguments, size_t count) const;
  Tensors call(StringRef function, ArrayRef<Tensor> arguments) const;

  Operation *const source;
  Frame &frame;
};

/// Refuses an element type that Pliant lacks.
DataType dataTypeFor(Type element);
mlir::RankedTensorType tensorTypeOf(Value value);
/// The name of its operation, or for a custom call "custom_call @target".
std::string kindOf(Operation *source);

struct Rule {
  template <typename Import>
  Rule(StringRef kind, Import function, bool isElementwise = false)
      : kind(kind), import([function](Op &op) { return Tensors{function(op)}; }), isElementwise(isElementwise) {}

  StringRef kind; ///< Without "stablehlo.".
  std::function<Tensors(Op &)> import;
  bool isElementwise;
};

using Rules = std::vector<Rule>;
Rules elementwiseRules(), layoutRules(), indexingRules(), productRules(), reductionRules(), sortingRules(),
    controlRules();
Tensors importWhile(Op &op);
/// The result of a call of JAX's `floor_divide` or `remainder` on sizes, as one `floordiv` or `mod`. Inlined, their
/// corrections of signs would make a formula that doubles with each strided layer. None for any other call.
std::optional<Tensor> divideSizes(Op &call);
/// Null if there is none.
const Rule *findRule(Operation *source);

// What several families share.

/// Where a block of `sizes` starts in `x`, as the operands from `first` on say, but moved so that it lies inside.
Shape clampedStarts(Op &op, Tensor x, size_t first, ArrayRef<Dim> sizes);
/// StableHLO's `pad`.
Tensor padded(Tensor x, Tensor fill, ArrayRef<Dim> low, ArrayRef<Dim> high, ArrayRef<Dim> interior);
/// Floats as integers that are ordered as in IEEE's total order. Any other tensor stays as it is.
Tensor inTotalOrder(Tensor x);
/// What a region of two scalars does, if it is just one of the combiners.
std::optional<Combiner> combinerOf(mlir::Region &region);
/// Whether so many terms are few enough to be combined one by one, in order.
inline bool isShort(Dim terms) { return terms.constant() && provablyLessEqual(terms, 16); }
/// As combinerOf, but a short sum in a narrow type is left to its region, which rounds each step. A long one is kept in
/// f32, where it does not stall.
std::optional<Combiner> plainCombiner(mlir::Region &body, DataType type, Dim terms);
/// The axes below `rank` that are in neither list, ascending.
Axes otherAxes(int64_t rank, ArrayRef<int64_t> these, ArrayRef<int64_t> those = {});

} // namespace pliant::importer::hlo
