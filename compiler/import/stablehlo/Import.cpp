#include "compiler/import/stablehlo/Import.h"

#include "compiler/import/MainFunction.h"
#include "compiler/import/stablehlo/Generic.h"
#include "compiler/import/stablehlo/Op.h"
#include "compiler/ir/Source.h"
#include "compiler/support/UniqueName.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant {
namespace {

using namespace importer;
using mlir::func::FuncOp;

constexpr llvm::StringLiteral kWeightsSuffix = ".data";

/// JAX gives the path of its scopes, such as "jit(f)/block/dot_general".
std::string nameAt(Location location) {
  auto named = location->findInstanceOf<mlir::NameLoc>();
  return named ? named.getName().str() : "";
}

std::string portName(mlir::DictionaryAttr attributes, const std::string &otherwise) {
  auto name = attributes ? attributes.getAs<mlir::StringAttr>(kPortNameAttr) : nullptr;
  return name ? name.str() : otherwise;
}

GraphDef describePorts(FuncOp main) {
  GraphDef graph;
  llvm::StringMap<int> names;
  for (mlir::BlockArgument argument : main.getArguments()) {
    unsigned number = argument.getArgNumber();
    mlir::RankedTensorType type = hlo::tensorTypeOf(argument);
    std::string own = nameAt(argument.getLoc());
    InputDef &input = graph.inputs.emplace_back(
        uniqueName(names, portName(main.getArgAttrDict(number), own.empty() ? "arg" + std::to_string(number) : own)),
        true, static_cast<int32_t>(hlo::dataTypeFor(type.getElementType())),
        std::vector<InputDef::Size>(type.getRank()));
    auto dims = main.getArgAttrOfType<mlir::ArrayAttr>(number, kDimNamesAttr);
    for (auto [axis, size, given] : llvm::enumerate(*input.shape, type.getShape()))
      if (!mlir::ShapedType::isDynamic(given))
        size = given;
      else if (auto name = dims && axis < dims.size() ? dyn_cast<mlir::StringAttr>(dims[axis]) : nullptr)
        size = name.str();
  }
  names.clear();
  for (unsigned number = 0; number < main.getNumResults(); ++number)
    graph.outputs.push_back(
        uniqueName(names, portName(main.getResultAttrDict(number), "result" + std::to_string(number))));
  return graph;
}

/// Names every operation, and refuses the module with a list of those that have no rule.
void survey(mlir::ModuleOp module, const std::string &file, hlo::Program &program, NodeOutputs &nodes) {
  llvm::StringMap<int> names;
  std::map<std::string, std::string> missing;
  for (FuncOp function : module.getOps<FuncOp>())
    function.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation *op) {
      std::string kind = hlo::kindOf(op), own = nameAt(op->getLoc());
      if (kind == "return" || kind == "func.return")
        return;
      const std::string &name = program.names[op] = uniqueName(names, own.empty() ? kind : own);
      nodes[name] = name;
      if (!hlo::findRule(op))
        missing.try_emplace(kind, kind + " (node '" + name + "')");
    });
  if (!missing.empty())
    refuse(file, " uses ", std::ssize(missing), missing.size() == 1 ? " operation" : " operations",
           " that Pliant lacks: ", llvm::join(llvm::make_second_range(missing), ", "));
}

} // namespace

Paths weightsOf(const std::filesystem::path &path) {
  std::filesystem::path weights = path.string() + kWeightsSuffix.str();
  return exists(weights) ? Paths{weights} : Paths();
}

mlir::OwningOpRef<mlir::ModuleOp> importStableHlo(mlir::MLIRContext &context, const std::filesystem::path &path,
                                                  const ShapeOptions &options, bool listsNodes) {
  Storage storage(path);
  std::string file = path.filename().string();
  mlir::OwningOpRef<mlir::ModuleOp> source = hlo::readGeneric(context, path, storage.modelBytes());
  // JAX has checked its program on the assumption that a symbol is one size.
  InputSizes sizes(DimNames::Promise);
  MainFunction main(context, storage, sizes);
  hlo::Program program(main.emitter, storage, *source, file + kWeightsSuffix.str());
  auto entry = program.functions.lookup<FuncOp>(kMainFunction);
  if (!entry || entry.isExternal())
    refuse(file, " has no function @main");
  NodeOutputs nodes;
  survey(*source, file, program, nodes);

  ModelDef model{.graph = describePorts(entry)};
  model.header["graph_name"] = source->getName().value_or("").str();
  main.addInputs(model.graph, options);
  auto arguments = llvm::map_to_vector(
      model.graph.inputs, [&](const InputDef &input) { return std::get<Tensor>(main.scope.lookUp(input.name)); });
  Tensors results = hlo::Frame(program, nullptr, false).run(entry.getBody(), arguments);
  if (results.size() != model.graph.outputs.size())
    refuse("@main returns ", std::ssize(results), " values, but declares ", std::ssize(model.graph.outputs));
  storage.requireUnchanged();
  return main.finish(model, Data(results.begin(), results.end()), options, listsNodes ? &nodes : nullptr);
}

} // namespace pliant
