// Turns a model's inputs into the arguments of the main function.
#include "compiler/import/Contents.h"
#include "compiler/import/MainFunction.h"
#include "compiler/ir/Attributes.h"
#include "compiler/support/Npy.h"
#include "compiler/support/Spelling.h"

namespace pliant::importer {
namespace {

/// Refuses an option whose key is none of `names`.
void refuseUnknownKeys(const auto &keys, const std::set<std::string> &names, StringRef flag, StringRef kind) {
  for (const std::string &key : keys)
    if (!names.contains(key))
      refuse(flag, " names '", key, "', but the model has no such ", kind,
             names.empty() ? "" : "; did you mean '" + nearestName(key, {names.begin(), names.end()}) + "'?");
}

std::string describe(const InputDef &input) { return "input '" + input.name + "'"; }

DataType typeOfInput(const InputDef &input) {
  if (!input.isTensor)
    refuse(describe(input), " is not a tensor, and Pliant supports no other kind of input");
  return dataTypeOf(input.dataType, describe(input));
}

Tensor loadConstant(Emitter &emitter, const InputDef &input, const std::filesystem::path &file) {
  DataType type = typeOfInput(input);
  NpyArray array = readNpy(file, type);
  if (array.type != type)
    refuse(describe(input), " holds ", nameOf(type), ", but the constant for it holds ", nameOf(array.type));
  auto fits = [](const InputDef::Size &declared, int64_t size) {
    return !std::holds_alternative<int64_t>(declared) || std::get<int64_t>(declared) == size;
  };
  if (input.shape && !llvm::equal(*input.shape, array.shape, fits))
    refuse("the constant for ", describe(input), " has shape ", Shape(ArrayRef(array.shape)),
           ", which is not the shape that the model declares");
  StringRef bytes(reinterpret_cast<const char *>(array.data.data()), array.data.size());
  return decode({emitter, denseConstant(emitter, storageOf(emitter, type), array.shape, bytes)}, type);
}

/// Makes the symbols for the inputs' dimensions.
class Dimensions {
public:
  Dimensions(Emitter &emitter, ArrayRef<const InputDef *> arguments, const ShapeOptions &options)
      : emitter(emitter), options(options) {
    // The model's own names are taken first, so that no made-up name displaces one.
    for (const InputDef *input : arguments)
      for (const InputDef::Size &size : declaredShape(*input))
        if (const auto *name = std::get_if<std::string>(&size); name && names.insert(*name).second)
          emitter.uniqueName(*name);
  }

  Shape shapeOf(const InputDef &input) {
    Shape shape;
    for (auto [axis, size] : llvm::enumerate(declaredShape(input))) {
      const auto *name = std::get_if<std::string>(&size);
      Dim declared = std::holds_alternative<int64_t>(size)
                         ? std::get<int64_t>(size)
                         : symbol(name ? *name : emitter.uniqueName(input.name + ".dim" + std::to_string(axis)));
      shape.push_back(emitter.inputSizes->add(declared, input.name, axis));
    }
    return shape;
  }

  void refuseUnusedOptions() const {
    refuseUnknownKeys(llvm::make_first_range(options.dims), names, "--dim", "dimension");
  }

private:
  static const std::vector<InputDef::Size> &declaredShape(const InputDef &input) {
    typeOfInput(input);
    if (!input.shape)
      refuse(describe(input), " declares no shape, and Pliant needs at least its rank");
    return *input.shape;
  }

  Dim symbol(const std::string &name) {
    names.insert(name);
    auto promise = options.dims.find(name);
    if (promise == options.dims.end())
      return Dim::symbol(name);
    return Dim::symbol(
        name, {promise->second.least, std::max(promise->second.least, std::min(promise->second.most, kAnySize.most))});
  }

  Emitter &emitter;
  const ShapeOptions &options;
  std::set<std::string> names;
};

void promiseBounds(Tensor input, const std::string &name, ValueBounds bounds) {
  if (!isBindable(input.value()))
    refuse("--value-bounds needs an input of a few integers and a static shape, but '", name, "' is ", input.element(),
           input.shape());
  Range possible = rangeOf(input.element());
  Range range{std::max(bounds.least, possible.least), std::min(bounds.most, possible.most)};
  if (range.least > range.most)
    refuse("--value-bounds leaves input '", name, "' no value that ", input.element(), " can hold");
  input.emitter().bind(input.value(), range);
}

} // namespace

void MainFunction::addInputs(const GraphDef &graph, const ShapeOptions &options) {
  llvm::StringSet<> initialized;
  for (const TensorDef &initializer : graph.initializers)
    initialized.insert(initializer.name);

  std::set<std::string> inputNames;
  SmallVector<const InputDef *> arguments;
  for (const InputDef &input : graph.inputs) {
    inputNames.insert(input.name);
    if (auto file = options.constants.find(input.name); file != options.constants.end())
      scope.define(input.name, loadConstant(emitter, input, file->second));
    else if (!initialized.contains(input.name) || llvm::is_contained(options.overrides, input.name))
      arguments.push_back(&input);
  }
  refuseUnknownKeys(options.overrides, inputNames, "--override", "input");
  refuseUnknownKeys(llvm::make_first_range(options.constants), inputNames, "--constant", "input");

  Dimensions dimensions(emitter, arguments, options);
  std::set<std::string> names;
  for (const InputDef *input : arguments) {
    DataType held = typeOfInput(*input);
    auto type = graph::TensorType::get(storageOf(emitter, held), dimensions.shapeOf(*input));
    ports.inputs.push_back(decode({emitter, main.front().addArgument(type, emitter.getUnknownLoc())}, held));
    ports.inputNames.push_back(input->name);
    scope.define(input->name, ports.inputs.back());
    names.insert(input->name);
    mlir::NamedAttrList port = describePort(input->name, held);
    if (llvm::any_of(input->placeholders, [](const std::string &each) { return !each.empty(); }))
      port.append(kPortPlaceholdersAttr, emitter.getStrArrayAttr(llvm::to_vector_of<StringRef>(input->placeholders)));
    inputPorts.push_back(port.getDictionary(emitter.getContext()));
  }
  dimensions.refuseUnusedOptions();
  ports.outputNames = graph.outputs;
  noteStateLengths(emitter, ports, options.states);

  refuseUnknownKeys(llvm::make_first_range(options.valueBounds), names, "--value-bounds", "input");
  for (const auto &[name, bounds] : options.valueBounds)
    promiseBounds(std::get<Tensor>(scope.lookUp(name)), name, bounds);
}

} // namespace pliant::importer
