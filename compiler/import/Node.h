// What an operator sees of the node that it imports, and how operators are listed.
#pragma once

#include "compiler/import/Elementwise.h"
#include "compiler/import/Model.h"

#include <set>

namespace pliant::importer {

class Scope;

/// Remembers what was read. An input or attribute that the operator never asks for gets the node refused, so a form
/// that nobody thought of cannot be imported wrongly. Without a default, an attribute is required.
class Node {
public:
  Node(const NodeDef &definition, Scope &scope);

  Emitter &emitter() const;
  int64_t opset() const;
  StringRef name() const { return definition.name; }

  Tensor input(size_t position);
  std::optional<Tensor> optionalInput(size_t position);
  /// All of them, which is at least one.
  Tensors inputs();

  size_t outputCount() const { return definition.outputs.size(); }
  StringRef outputName(size_t position) const { return definition.outputs[position]; }
  /// Whether anything reads that output. An operator may leave out trailing outputs that nothing reads.
  bool wants(size_t position) const;

  bool has(StringRef attribute) const { return definition.attributes.contains(std::string_view(attribute)); }
  int64_t integer(StringRef attribute, std::optional<int64_t> byDefault = std::nullopt);
  bool flag(StringRef attribute, bool byDefault = false);
  double real(StringRef attribute, std::optional<float> byDefault = std::nullopt);
  std::string text(StringRef attribute);
  /// One of `options`, of which the first is the default.
  StringRef choice(StringRef attribute, ArrayRef<StringRef> options);
  Axes integers(StringRef attribute, std::optional<Axes> byDefault = std::nullopt);
  /// A list of floats, as a vector.
  Tensor reals(StringRef attribute);
  Tensor tensor(StringRef attribute);
  /// The element type that an attribute names.
  Type elementType(StringRef attribute);
  /// Imports a subgraph without inputs where the emitter stands, and gives its outputs. Null for those not wanted.
  SmallVector<std::optional<Tensor>> inlineGraph(StringRef attribute);
  /// For attributes that make no difference to this node.
  void ignore(ArrayRef<StringRef> attributes);

  /// A list that was an attribute until it became an input in opset `since`. None if it is left out.
  std::optional<Shape> list(StringRef attribute, size_t position, int64_t since);
  /// The same for a list that must be known when compiling, because ranks depend on it.
  std::optional<Axes> axes(StringRef attribute, size_t position, int64_t since);
  /// An input's integers, which must be known when compiling.
  Axes constantInput(size_t position);

  void refuseWhatWasNotRead() const;

private:
  template <typename T>
  const T &read(StringRef attribute, StringRef kind);

  const NodeDef &definition;
  Scope &scope;
  std::set<size_t> inputsRead;
  std::set<std::string, std::less<>> attributesRead;
};

/// How to import one type of node.
struct Operator {
  /// Null where nothing wants the output.
  using Outputs = SmallVector<std::optional<Tensor>>;

  constexpr Operator(StringRef type, Tensor (*one)(Node &)) : type(type), one(one) {}
  constexpr Operator(StringRef type, Outputs (*several)(Node &)) : type(type), several(several) {}

  Outputs import(Node &node) const { return one ? Outputs{one(node)} : several(node); }

  StringRef type;

private:
  Tensor (*one)(Node &) = nullptr;
  Outputs (*several)(Node &) = nullptr;
};

using Outputs = Operator::Outputs;

} // namespace pliant::importer
