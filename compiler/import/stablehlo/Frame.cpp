// Imports the operations of one block, in order. Calls are inlined.
#include "compiler/import/Overflow.h"
#include "compiler/import/stablehlo/Op.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"

#include "llvm/ADT/ScopeExit.h"

namespace pliant::importer::hlo {
namespace {

constexpr int64_t kDeepest = 200;

/// An error that already names its operation.
template <typename Error>
struct Named : Error {
  using Error::Error;
};

/// Holds a tensor to the type that the source declares, which a lifted one meets only in its elements.
Tensor declared(Tensor tensor, Value source, bool isLifted) {
  mlir::RankedTensorType type = tensorTypeOf(source);
  DataType element = dataTypeFor(type.getElementType());
  if (tensor.element() != carrierOf(tensor.emitter(), element))
    refuse("has ", tensor.element(), " where it declares ", nameOf(element));
  if (!isLifted) {
    Shape shape(tensor.expectRank(type.getRank()).shape());
    for (auto [size, given] : llvm::zip(shape, type.getShape()))
      size = mlir::ShapedType::isDynamic(given) ? size : given;
    tensor = tensor.conform(shape, "a value");
  }
  return tensor.labelled(element);
}

} // namespace

const Rule *findRule(Operation *source) {
  static const llvm::StringMap<Rule> all = [] {
    llvm::StringMap<Rule> rules;
    for (auto family :
         {elementwiseRules, layoutRules, indexingRules, productRules, reductionRules, sortingRules, controlRules})
      for (const Rule &rule : family())
        rules.try_emplace(rule.kind, rule);
    return rules;
  }();
  auto found = all.find(kindOf(source));
  return found == all.end() ? nullptr : &found->second;
}

Tensor Frame::lookUp(Value value) const {
  if (auto found = values.find(value); found != values.end())
    return found->second;
  if (!outer)
    refuse("reads a value before it is defined");
  return outer->lookUp(value);
}

Tensors Frame::run(mlir::Region &region, ArrayRef<Tensor> arguments, std::optional<size_t> count) {
  llvm::scope_exit leave([&, location = program.emitter.getLoc()] {
    program.emitter.setLoc(location);
    --program.depth;
  });
  if (++program.depth > kDeepest)
    refuse("its calls and regions nest more than ", kDeepest, " deep");
  if (region.getNumArguments() != arguments.size())
    refuse("gives ", std::ssize(arguments), " values to a region that takes ", region.getNumArguments());
  for (auto [argument, tensor] : llvm::zip(region.getArguments(), arguments))
    values.try_emplace(argument, declared(tensor, argument, isLifted));
  mlir::Block &block = region.front();
  if (std::string last = kindOf(&block.back()); last != "return" && last != "func.return")
    refuse("a region ends in ", last, ", not in a return");
  if (count && block.back().getNumOperands() != count)
    refuse("its region gives ", block.back().getNumOperands(), " values, but must give ", std::to_string(*count));
  for (Operation &source : llvm::drop_end(block))
    import(source);
  return llvm::map_to_vector<2>(block.back().getOperands(), [&](Value value) { return lookUp(value); });
}

void Frame::import(Operation &source) {
  Emitter &emitter = program.emitter;
  std::string kind = kindOf(&source);
  Location location = nodeLocation(emitter.getContext(), program.names[&source], kind);
  emitter.setLoc(location);
  try {
    if (++program.opsImported > 4 * kMostNodes)
      refuse("with its calls inlined, the module has more than ", 4 * kMostNodes, " operations");
    const Rule *rule = findRule(&source);
    if (!rule || (isLifted && !rule->isElementwise))
      refuse("Pliant does not support it inside this region");
    Op op(&source, *this);
    Tensors results = rule->import(op);
    if (results.size() != source.getNumResults())
      refuse("has ", source.getNumResults(), " results, but must have ", std::ssize(results));
    bool isProduct = kind == "dot_general" || kind == "convolution" || kind == "dynamic_conv";
    bool follows = llvm::any_of(op.inputs(), [&](Tensor input) {
      return input.emitter().afterWeights.contains(input.value()) ||
             (isProduct && dependsOnConstantsAlone(input.value()));
    });
    for (auto [result, given] : llvm::zip(source.getResults(), results)) {
      Tensor tensor = finishResult(declared(given, result, isLifted), Origin::StableHlo, !given.isLabelled(), follows);
      if (follows)
        tensor.emitter().afterWeights.insert(tensor.value());
      values.try_emplace(result, tensor);
    }
  } catch (const Named<CertainFault> &) {
    throw;
  } catch (const Named<CompileError> &) {
    throw;
  } catch (const CertainFault &fault) {
    throw Named<CertainFault>(describeNode(location) + ": " + fault.what());
  } catch (const CompileError &error) {
    throw Named<CompileError>(describeNode(location) + ": " + error.what());
  }
}

} // namespace pliant::importer::hlo
