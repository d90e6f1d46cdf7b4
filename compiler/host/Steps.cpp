#include "compiler/host/Steps.h"

#include "compiler/analysis/Pages.h"
#include "compiler/ir/Host.h"
#include "compiler/ir/TensorRt.h"
#include "compiler/shape/Namesakes.h"
#include "compiler/support/Json.h"

#include "llvm/ADT/SetVector.h"

namespace pliant {
namespace {

namespace json = llvm::json;

/// The buffers that a value may be: behind a branch or a loop there are several.
void collectBuffers(Value value, llvm::SetVector<Value> &seen, SmallVector<Value> &found) {
  value = underlying(value);
  if (!seen.insert(value) || isPageTable(value))
    return;
  auto argument = dyn_cast<mlir::BlockArgument>(value);
  Operation *op = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  if (isa<graph::IfOp, graph::WhileOp>(op)) {
    unsigned number = argument ? argument.getArgNumber() : cast<mlir::OpResult>(value).getResultNumber();
    if (number < op->getNumOperands())
      collectBuffers(op->getOperand(number), seen, found);
    for (mlir::Region &region : op->getRegions())
      collectBuffers(region.front().getTerminator()->getOperand(number), seen, found);
  } else if (argument || isa<host::ViewOp, host::OutputOp>(op) || isEngineCall(op)) {
    found.push_back(value);
  }
}

class Describer {
public:
  explicit Describer(mlir::func::FuncOp main) : main(main) {}

  json::Object describe() {
    std::map<StringRef, int64_t> counts;
    auto add = [&](Operation *op, StringRef kind, mlir::ValueRange reads, mlir::ValueRange writes) {
      json::Object step{
          {"kind", kind}, {"number", counts[kind]++}, {"reads", numbersOf(reads)}, {"writes", numbersOf(writes)}};
      for (auto [key, name] : {std::pair("boundary", kBoundaryAttr), {"value", kValueNameAttr}})
        if (auto text = op->getAttrOfType<mlir::StringAttr>(name))
          step[key] = jsonText(text.getValue());
      if (op->getParentOp() != main)
        step["inside"] = op->getParentOfType<graph::WhileOp>() ? "loop" : "branch";
      steps.push_back(std::move(step));
    };
    main.walk([&](Operation *op) {
      if (auto launch = dyn_cast<host::LaunchOp>(op))
        add(op, "kernel", launch.getInputs(), launch.getOutput());
      else if (auto copy = dyn_cast<host::CopyOp>(op))
        add(op, "copy", copy.getSource(), copy.getTarget());
      else if (auto call = dyn_cast<tensorrt::CallOp>(op))
        add(op, "engine", call.getInputs(), call.getOutputs());
      else if (isEngineCall(op))
        add(op, "engine", op->getOperands(), op->getResults());
      else if (isa<graph::BindOp>(op))
        add(op, "sizes", op->getOperands(), {});
    });
    return json::Object{{"buffers", std::move(buffers)}, {"steps", std::move(steps)}};
  }

private:
  json::Array numbersOf(mlir::ValueRange values) {
    llvm::SetVector<Value> seen;
    SmallVector<Value> found;
    for (Value value : values)
      collectBuffers(value, seen, found);
    json::Array list;
    for (Value value : found) {
      auto [entry, isNew] = numbers.try_emplace(value, buffers.size());
      if (isNew)
        buffers.push_back(describe(value));
      list.push_back(entry->second);
    }
    return list;
  }

  json::Object describe(Value value) {
    json::Object buffer{{"device", printValue(deviceOf(value))},
                        {"bytes", asDeclared(typeOf(value).getBytes()).serialize()}};
    if (auto argument = dyn_cast<mlir::BlockArgument>(value)) {
      buffer["input"] = argument.getArgNumber();
    } else if (auto output = value.getDefiningOp<host::OutputOp>()) {
      buffer["output"] = output.getNumber();
    } else if (auto view = value.getDefiningOp<host::ViewOp>()) {
      buffer["arena"] = arenas.try_emplace(view.getArena(), arenas.size()).first->second;
      // An offset is the sum of all the slots below, so its formula is long, and is given only once.
      if (auto [first, isNew] = offsets.try_emplace(view.getOffset().front(), buffers.size()); isNew)
        buffer["offset"] = asDeclared(first->first).serialize();
      else
        buffer["offset_as_in"] = first->second;
    }
    return buffer;
  }

  mlir::func::FuncOp main;
  llvm::DenseMap<Value, size_t> numbers, arenas;
  std::unordered_map<Dim, size_t> offsets;
  json::Array buffers, steps;
};

} // namespace

json::Object describeSteps(mlir::func::FuncOp main) { return Describer(main).describe(); }

} // namespace pliant
