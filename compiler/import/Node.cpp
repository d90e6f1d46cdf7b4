#include "compiler/import/Node.h"

#include "compiler/import/Scope.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::importer {

Node::Node(const NodeDef &definition, Scope &scope) : definition(definition), scope(scope) {}

Emitter &Node::emitter() const { return scope.context.emitter; }
int64_t Node::opset() const { return scope.context.opset; }

std::optional<Tensor> Node::optionalInput(size_t position) {
  if (position >= definition.inputs.size() || definition.inputs[position].empty())
    return std::nullopt;
  inputsRead.insert(position);
  return scope.lookUp(definition.inputs[position]);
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
  attributesRead.emplace(attribute);
  return std::get<T>(found->second);
}

int64_t Node::integer(StringRef attribute, std::optional<int64_t> byDefault) {
  return byDefault && !has(attribute) ? *byDefault : read<int64_t>(attribute, "an integer");
}

bool Node::flag(StringRef attribute, bool byDefault) {
  int64_t value = integer(attribute, byDefault);
  if (value != 0 && value != 1)
    refuse("its attribute '", attribute, "' must be 0 or 1, not ", value);
  return value == 1;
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

Tensor Node::reals(StringRef attribute) {
  ArrayRef<float> values = read<std::vector<float>>(attribute, "a list of floats");
  auto type = mlir::RankedTensorType::get({std::ssize(values)}, emitter().getF32Type());
  return {emitter(), emitter().constant(mlir::DenseElementsAttr::get(type, values))};
}

Tensor Node::tensor(StringRef attribute) {
  return {emitter(), scope.context.storage.constant(emitter(), read<TensorDef>(attribute, "a tensor"))};
}

Type Node::elementType(StringRef attribute) {
  return elementTypeOf(emitter().getContext(), integer(attribute), "its attribute '" + attribute.str() + "'");
}

Outputs Node::inlineGraph(StringRef attribute) {
  const GraphDef &graph = *read<std::shared_ptr<const GraphDef>>(attribute, "a graph");
  if (!graph.inputs.empty() || graph.outputs.size() != outputCount())
    refuse("its '", attribute, "' must have no inputs and as many outputs as the node");
  SmallVector<bool> wanted;
  for (size_t position : llvm::seq(outputCount()))
    wanted.push_back(wants(position));
  return Scope(scope.context, &scope).importGraph(graph, wanted);
}

void Node::ignore(ArrayRef<StringRef> attributes) {
  for (StringRef attribute : attributes)
    attributesRead.emplace(attribute);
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

} // namespace pliant::importer
