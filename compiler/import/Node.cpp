#include "compiler/import/Node.h"

#include "compiler/import/Scope.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::importer {

Emitter &Node::emitter() const { return scope.context.emitter; }

Datum Node::datum(size_t position) {
  if (position >= definition.inputs.size() || definition.inputs[position].empty())
    return Nothing();
  inputsRead.insert(position);
  return scope.lookUp(definition.inputs[position]);
}

/// An input that a function's caller left out is Nothing too.
std::optional<Tensor> Node::optionalInput(size_t position) {
  Datum given = datum(position);
  if (std::holds_alternative<Nothing>(given))
    return std::nullopt;
  return tensorOf(given, "its input '" + definition.inputs[position] + "'");
}

Tensor Node::input(size_t position) {
  std::optional<Tensor> tensor = optionalInput(position);
  if (!tensor)
    refuse("lacks its input ", std::to_string(position));
  return *tensor;
}

Tensors Node::inputs() {
  Tensors all{input(0)};
  while (all.size() < definition.inputs.size())
    all.push_back(input(all.size()));
  return all;
}

bool Node::wants(size_t position) const {
  return position < outputCount() && scope.isLive(definition.outputs[position]);
}

template <typename T>
const T &Node::read(StringRef attribute, StringRef kind) {
  auto found = definition.attributes.find(std::string_view(attribute));
  if (found == definition.attributes.end())
    refuse("lacks its attribute '", attribute, "'");
  if (!std::holds_alternative<T>(found->second))
    refuse("its attribute '", attribute, "' must be ", kind);
  attributesRead.insert(attribute);
  return std::get<T>(found->second);
}

int64_t Node::integer(StringRef attribute, std::optional<int64_t> byDefault) {
  return byDefault && !has(attribute) ? *byDefault : read<int64_t>(attribute, "an integer");
}

int64_t Node::integerWithin(StringRef attribute, int64_t least, int64_t most, std::optional<int64_t> byDefault) {
  int64_t value = integer(attribute, byDefault);
  if (value < least || value > most)
    refuse("its attribute '", attribute, "' must be ",
           most == least + 1 ? Message::of(least, " or ", most) : Message::of("from ", least, " to ", most), ", not ",
           value);
  return value;
}

int64_t Node::count(StringRef attribute, std::optional<int64_t> byDefault) {
  return integerWithin(attribute, 1, INT32_MAX, byDefault);
}

void Node::expectZero(StringRef attribute) {
  if (integer(attribute, 0) != 0)
    refuse("Pliant supports its attribute '", attribute, "' only as 0");
}

double Node::real(StringRef attribute, std::optional<float> byDefault) {
  return byDefault && !has(attribute) ? *byDefault : read<float>(attribute, "a float");
}

std::string Node::text(StringRef attribute) { return read<std::string>(attribute, "a string"); }

StringRef Node::choice(StringRef attribute, ArrayRef<StringRef> options) {
  if (!has(attribute))
    return options.front();
  const StringRef *found = llvm::find(options, text(attribute));
  if (found == options.end())
    refuse("its attribute '", attribute, "' is '", text(attribute), "', but Pliant supports only ",
           llvm::join(options, ", "));
  return *found;
}

Axes Node::integers(StringRef attribute, std::optional<Axes> byDefault) {
  if (byDefault && !has(attribute))
    return *byDefault;
  return llvm::to_vector(read<std::vector<int64_t>>(attribute, "a list of integers"));
}

std::vector<std::string> Node::texts(StringRef attribute) {
  return read<std::vector<std::string>>(attribute, "a list of strings");
}

std::vector<float> Node::floats(StringRef attribute) { return read<std::vector<float>>(attribute, "a list of floats"); }

Tensor Node::reals(StringRef attribute) { return tableOf(emitter(), floats(attribute)); }

Tensor Node::tensor(StringRef attribute) {
  return scope.context.storage.constant(emitter(), read<TensorDef>(attribute, "a tensor"));
}

DataType Node::dataType(StringRef attribute, std::optional<DataType> byDefault) {
  if (byDefault && integer(attribute, 0) == 0)
    return *byDefault;
  return dataTypeOf(integer(attribute), "its attribute '" + attribute.str() + "'");
}

Data Node::importGraph(const GraphDef &graph, ArrayRef<Datum> arguments, ArrayRef<bool> wanted) {
  Scope inner(scope.context, &scope);
  // Before IR version 4, initializers had to be listed as inputs too.
  auto inputs = llvm::make_filter_range(graph.inputs, [&](const InputDef &input) {
    return graph.inputs.size() == arguments.size() ||
           llvm::none_of(graph.initializers, [&](const TensorDef &each) { return each.name == input.name; });
  });
  if (std::cmp_not_equal(llvm::range_size(inputs), arguments.size()))
    refuse("its subgraph must have ", std::ssize(arguments), " inputs, not ", std::ssize(graph.inputs));
  for (auto [input, argument] : llvm::zip(inputs, arguments))
    inner.define(input.name, argument);
  return definition.type == "If" && !definition.isCall ? inner.importBranch(graph, wanted)
                                                       : inner.importGraph(graph, wanted);
}

SmallVector<Datum> Node::call(StringRef attribute, ArrayRef<Datum> arguments) {
  const GraphDef &graph = *read<std::shared_ptr<const GraphDef>>(attribute, "a graph");
  return llvm::map_to_vector(importGraph(graph, arguments, SmallVector<bool>(graph.outputs.size(), true)),
                             [](const std::optional<Datum> &output) { return output.value(); });
}

int64_t Node::declaredRank(StringRef attribute, size_t position) {
  const std::vector<InputDef> &inputs = read<std::shared_ptr<const GraphDef>>(attribute, "a graph")->inputs;
  return position < inputs.size() && inputs[position].shape ? std::ssize(*inputs[position].shape) : 0;
}

Data Node::inlineGraph(StringRef attribute, ArrayRef<Datum> arguments) {
  const GraphDef &graph = *read<std::shared_ptr<const GraphDef>>(attribute, "a graph");
  if (graph.outputs.size() != outputCount())
    refuse("its '", attribute, "' must have as many outputs as the node");
  return importGraph(graph, arguments,
                     llvm::map_to_vector(llvm::seq(outputCount()), [&](size_t each) { return wants(each); }));
}

std::optional<Shape> Node::list(StringRef attribute, size_t position, int64_t since) {
  if (opset() < since)
    return has(attribute) ? std::optional(Shape(ArrayRef(integers(attribute)))) : std::nullopt;
  std::optional<Tensor> tensor = optionalInput(position);
  return tensor ? std::optional(tensor->expectIntegers().expectRank(0, 1).contents()) : std::nullopt;
}

std::optional<Axes> Node::axes(StringRef attribute, size_t position, int64_t since) {
  if (opset() < since)
    return has(attribute) ? std::optional(integers(attribute)) : std::nullopt;
  return optionalInput(position) ? std::optional(constantInput(position)) : std::nullopt;
}

Axes Node::constantInput(size_t position) {
  Axes numbers;
  for (Dim element : input(position).expectIntegers().contents()) {
    std::optional<int64_t> number = element.constant();
    if (!number)
      refuse("its input '", definition.inputs[position],
             "' must be known when compiling; if it is an input of the model, give it with --constant");
    numbers.push_back(*number);
  }
  return numbers;
}

void Node::refuseWhatWasNotRead() const {
  for (const auto &[attribute, _] : definition.attributes)
    if (!attributesRead.contains(attribute))
      refuse("has the attribute '", attribute, "', which Pliant does not support here in opset ", opset());
  for (auto [position, input] : llvm::enumerate(definition.inputs))
    if (!input.empty() && !inputsRead.contains(position))
      refuse("has an input ", std::to_string(position), " ('", input,
             "'), which Pliant does not support here in opset ", opset());
}

Tensor Node::labelled(Tensor output) const {
  for (size_t position : inputsRead)
    if (const auto *input = std::get_if<Tensor>(&scope.lookUp(definition.inputs[position]));
        !output.isLabelled() && input && input->element() == output.element())
      return output.labelled(input->dataType());
  return output;
}

Data Operator::import(Node &node) const {
  auto call = [&]<typename Result>(Result (*each)(Node &)) {
    if constexpr (std::is_same_v<Result, Tensor>)
      return Data{each(node)};
    else
      return llvm::to_vector_of<Data::value_type>(each(node));
  };
  return std::visit(call, function);
}

} // namespace pliant::importer
