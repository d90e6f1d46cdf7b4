#include "compiler/ir/Attributes.h"

#include "compiler/ir/Host.h"
#include "compiler/ir/TensorRt.h"
#include "compiler/support/Spelling.h"

namespace pliant {
namespace {

using mlir::Attribute;

constexpr std::array kKnown{
#define PLIANT_ATTRIBUTE(constant, name, places, kind) constant,
#include "compiler/ir/Attributes.def"
};

template <typename T>
bool is(Attribute value) {
  return isa<T>(value);
}

bool isOneDim(Attribute value) {
  return is<graph::DimsAttr>(value) && cast<graph::DimsAttr>(value).getDims().size() == 1;
}

bool isDevice(Attribute value) {
  return is<mlir::StringAttr>(value) && llvm::is_contained(deviceNames(), cast<mlir::StringAttr>(value).getValue());
}

template <bool (*Fits)(Attribute)>
bool isArrayOf(Attribute value) {
  return is<mlir::ArrayAttr>(value) && llvm::all_of(cast<mlir::ArrayAttr>(value), Fits);
}

template <bool (*Fits)(Attribute)>
bool isOneOrMore(Attribute value) {
  return Fits(value) || isArrayOf<Fits>(value);
}

/// In the order of KnownAttribute::Kind.
constexpr std::pair<StringRef, bool (*)(Attribute)> kKinds[] = {
    {"given without a value", is<mlir::UnitAttr>},
    {"an integer", is<mlir::IntegerAttr>},
    {"a string", is<mlir::StringAttr>},
    {"an array of strings", isArrayOf<is<mlir::StringAttr>>},
    {"an array", is<mlir::ArrayAttr>},
    {"a dictionary", is<mlir::DictionaryAttr>},
    {"a #graph.dims", is<graph::DimsAttr>},
    {"a #graph.dims of one size", isOneDim},
    {"the name of a device", isDevice},
    {"the name of a device, or an array of them", isOneOrMore<isDevice>},
    {"a #plan.memory_space, or an array of them", isOneOrMore<is<plan::MemorySpaceAttr>>},
    {"a #pliant.state", is<host::StateAttr>}};

bool fitsInputs(host::StateAttr state, mlir::FunctionOpInterface function) {
  int64_t inputs = function.getNumArguments();
  auto exists = [&](int64_t input) { return input >= -1 && input < inputs; };
  return state.getInput() >= 0 && exists(state.getInput()) && exists(state.getLength()) && exists(state.getTable());
}

KnownAttribute::Place placeOf(Operation *op) {
  if (isa<mlir::ModuleOp>(op))
    return KnownAttribute::Module;
  return isa<mlir::FunctionOpInterface>(op) ? KnownAttribute::Function : KnownAttribute::Op;
}

/// For an attribute of a port, `op` is the function.
mlir::LogicalResult verifyAttribute(Operation *op, mlir::NamedAttribute attribute, KnownAttribute::Place place) {
  StringRef name = attribute.getName();
  // An op's own emitError would print the op, which may be the whole module.
  auto error = [&] { return mlir::emitError(op->getLoc()); };
  const auto *known = llvm::find(kKnown, name);
  if (known == kKnown.end())
    return error() << noSuchName("attribute", name, Texts(kKnown.begin(), kKnown.end()));
  if ((known->places & place) == 0)
    return error() << name << " does not belong on "
                   << (place == KnownAttribute::Argument ? "an argument of "
                       : place == KnownAttribute::Result ? "a result of "
                                                         : "")
                   << op->getName();
  if (auto [wanted, fits] = kKinds[known->kind]; !fits(attribute.getValue()))
    return error() << name << " must be " << wanted;
  if (auto state = dyn_cast<host::StateAttr>(attribute.getValue());
      state && !fitsInputs(state, cast<mlir::FunctionOpInterface>(op)))
    return error() << name << " names an input that does not exist";
  return mlir::success();
}

} // namespace

#define PLIANT_VERIFY_ATTRIBUTES(Dialect)                                                                              \
  mlir::LogicalResult Dialect::verifyOperationAttribute(Operation *op, mlir::NamedAttribute attribute) {               \
    return verifyAttribute(op, attribute, placeOf(op));                                                                \
  }                                                                                                                    \
  mlir::LogicalResult Dialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned,                             \
                                                        mlir::NamedAttribute attribute) {                              \
    return verifyAttribute(op, attribute, KnownAttribute::Argument);                                                   \
  }                                                                                                                    \
  mlir::LogicalResult Dialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,                          \
                                                           mlir::NamedAttribute attribute) {                           \
    return verifyAttribute(op, attribute, KnownAttribute::Result);                                                     \
  }
PLIANT_VERIFY_ATTRIBUTES(host::PliantDialect)
PLIANT_VERIFY_ATTRIBUTES(plan::PlanDialect)
PLIANT_VERIFY_ATTRIBUTES(tensorrt::TensorRtDialect)

} // namespace pliant
