#include "compiler/rewrite/Pins.h"

#include "compiler/ir/Source.h"
#include "compiler/support/Error.h"
#include "compiler/support/Spelling.h"

#include <fnmatch.h>

namespace pliant {
namespace {

/// An op of no node, such as the widening of an input, goes by the empty name.
std::string firstNodeOf(Operation *op) {
  SmallVector<std::string> names = nodeNames(op->getLoc());
  return names.empty() ? "" : names.front();
}

std::set<std::string> allNodes(mlir::ModuleOp module) {
  std::set<std::string> names{""};
  if (auto listed = module->getAttrOfType<mlir::DictionaryAttr>(kNodesAttr))
    for (mlir::NamedAttribute node : listed)
      names.insert(node.getName().str());
  module.walk([&](Operation *op) {
    for (std::string &name : nodeNames(op->getLoc()))
      names.insert(std::move(name));
  });
  return names;
}

/// Names such as "layer[0]" are common, so a pattern also matches its own text, and better than any other does.
std::optional<size_t> closeness(const std::string &pattern, const std::string &node) {
  if (pattern == node)
    return SIZE_MAX;
  if (fnmatch(pattern.c_str(), node.c_str(), 0) != 0)
    return std::nullopt;
  return llvm::count_if(pattern, [](char letter) { return letter != '*' && letter != '?'; });
}

} // namespace

void pinNodes(mlir::ModuleOp module, const DeviceOptions &options) {
  mlir::Builder b(module);
  if (auto accelerators = findAccelerators(options.targets); !accelerators.empty())
    module->setAttr(kUnpinnedAttr, b.getStringAttr(printValue(accelerators.front().device)));
  else if (!options.targets.empty())
    module->removeAttr(kUnpinnedAttr);
  if (options.pins.empty())
    return;

  std::set<std::string> nodes = allNodes(module);
  std::map<std::string, std::pair<size_t, Device>> best;
  for (const Pin &pin : options.pins) {
    std::string device = printValue(pin.device), flag = "--place '" + pin.pattern + "=" + device + "'";
    if (!hasTargetFor(options.targets, pin.device))
      throw CompileError(flag + ": the device " + device + " has no target; add --target " + device +
                         (pin.device == Device::Cuda ? ":sm_90, or your GPU's architecture" : ""));
    bool matches = false;
    for (const std::string &node : nodes)
      if (std::optional<size_t> score = closeness(pin.pattern, node)) {
        matches = true;
        if (auto &known = best[node]; *score >= known.first)
          known = {*score, pin.device};
      }
    if (!matches)
      throw CompileError(flag + " matches no node" +
                         (nodes.size() > 1
                              ? "; the nearest is '" + nearestName(pin.pattern, {++nodes.begin(), nodes.end()}) + "'"
                              : ""));
  }
  module.walk([&](Operation *op) {
    auto found = best.find(firstNodeOf(op));
    if (found != best.end() && isa<graph::GraphDialect>(op->getDialect()) && !isa<graph::ConstantOp>(op))
      op->setDiscardableAttr(kPinAttr, b.getStringAttr(printValue(found->second.second)));
    else
      op->removeDiscardableAttr(kPinAttr);
  });
}

} // namespace pliant
