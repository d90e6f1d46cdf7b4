// What an operator sees of the node that it imports, and how operators are listed.
#pragma once

#include "compiler/import/Datum.h"
#include "compiler/import/Model.h"

#include <set>

namespace pliant::importer {

class Scope;

/// Remembers what was read. An input or attribute that the operator never asks for gets the node refused, so a form
/// that nobody thought of cannot be imported wrongly. Without a default, an attribute is required.
class Node {
public:
  Node(const NodeDef &definition, Scope &scope) : definition(definition), scope(scope) {}

  Emitter &emitter() const;
  int64_t opset() const { return definition.opset; }
  StringRef name() const { return definition.name; }

  size_t inputCount() const { return definition.inputs.size(); }
  /// Nothing, if it is left out.
  Datum datum(size_t position);
  Tensor input(size_t position);
  std::optional<Tensor> optionalInput(size_t position);
  Tensor floatInput(size_t position) { return input(position).expectFloats(); }
  /// The value of an input that holds one integer.
  Dim integerInput(size_t position) { return input(position).expectIntegers().onlyElement(); }
  /// All of them, which is at least one.
  Tensors inputs();

  size_t outputCount() const { return definition.outputs.size(); }
  ArrayRef<std::string> outputNames() const { return definition.outputs; }
  StringRef outputName(size_t position) const { return definition.outputs[position]; }
  /// Whether anything reads that output. An operator may leave out trailing outputs that nothing reads.
  bool wants(size_t position) const;

  bool has(StringRef attribute) const { return definition.attributes.contains(std::string_view(attribute)); }
  int64_t integer(StringRef attribute, std::optional<int64_t> byDefault = std::nullopt);
  int64_t integerWithin(StringRef attribute, int64_t least, int64_t most, std::optional<int64_t> byDefault);
  /// An integer from 1 to 2^31 - 1.
  int64_t count(StringRef attribute, std::optional<int64_t> byDefault = std::nullopt);
  bool flag(StringRef attribute, bool byDefault = false) { return integerWithin(attribute, 0, 1, byDefault) == 1; }
  /// For an integer that turns on something which Pliant lacks.
  void expectZero(StringRef attribute);
  double real(StringRef attribute, std::optional<float> byDefault = std::nullopt);
  std::string text(StringRef attribute);
  /// One of `options`, of which the first is the default.
  StringRef choice(StringRef attribute, ArrayRef<StringRef> options);
  Axes integers(StringRef attribute, std::optional<Axes> byDefault = std::nullopt);
  std::vector<std::string> texts(StringRef attribute);
  std::vector<float> floats(StringRef attribute);
  /// Converters leave a list out or write an empty one, as they please.
  std::vector<float> floatsOrNone(StringRef attribute) {
    return has(attribute) ? floats(attribute) : std::vector<float>();
  }
  /// A list of floats, as a vector.
  Tensor reals(StringRef attribute);
  Tensor tensor(StringRef attribute);
  /// The element type that an attribute names. A 0 there also means the default.
  DataType dataType(StringRef attribute, std::optional<DataType> byDefault = std::nullopt);
  /// Imports a subgraph where the emitter stands, and gives its outputs.
  SmallVector<Datum> call(StringRef attribute, ArrayRef<Datum> arguments);
  /// The rank that a subgraph declares for one of its inputs, or 0 if it declares none.
  int64_t declaredRank(StringRef attribute, size_t position);
  /// As `call`, for a subgraph whose outputs are the node's, so that those not wanted can be left out.
  Data inlineGraph(StringRef attribute, ArrayRef<Datum> arguments = {});
  /// For attributes that make no difference to this node.
  void ignore(ArrayRef<StringRef> attributes) { attributesRead.insert_range(attributes); }

  /// A list that was an attribute until it became an input in opset `since`. None if it is left out.
  std::optional<Shape> list(StringRef attribute, size_t position, int64_t since);
  /// The same for a list that must be known when compiling, because ranks depend on it.
  std::optional<Axes> axes(StringRef attribute, size_t position, int64_t since);
  /// An input's integers, which must be known when compiling.
  Axes constantInput(size_t position);

  void refuseWhatWasNotRead() const;
  /// An output with its label: see Tensor::dataType.
  Tensor labelled(Tensor output) const;

private:
  template <typename T>
  const T &read(StringRef attribute, StringRef kind);

  Data importGraph(const GraphDef &graph, ArrayRef<Datum> arguments, ArrayRef<bool> wanted);

  const NodeDef &definition;
  Scope &scope;
  std::set<size_t> inputsRead;
  llvm::StringSet<> attributesRead;
};

/// Null where nothing wants the output.
using Outputs = SmallVector<std::optional<Tensor>>;

/// How to import one type of node.
struct Operator {
  Data import(Node &node) const;

  StringRef type;
  std::variant<Tensor (*)(Node &), Tensors (*)(Node &), Outputs (*)(Node &), Data (*)(Node &)> function;
};

} // namespace pliant::importer
