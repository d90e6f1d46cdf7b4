#include "compiler/ir/Builder.h"
#include "compiler/ir/Source.h"
#include "compiler/support/Error.h"
#include "examples/plugin/Plugin.h"

namespace example {
namespace {

using namespace pliant;

struct ClipOptions {
  double limit = std::numeric_limits<double>::infinity();

  static Provider declare() {
    return {"Clipping", {option<&ClipOptions::limit>({"clip-outputs", "LIMIT", "Keep float outputs within ±LIMIT."})}};
  }
};

void clip(mlir::ModuleOp module, const CompileOptions &options) {
  double limit = options.get<ClipOptions>().limit;
  if (!(limit >= 0))
    throw CompileError("--clip-outputs must be at least 0");
  Operation *end = mainOf(module).front().getTerminator();
  for (mlir::OpOperand &output : end->getOpOperands()) {
    Value value = output.get();
    if (std::isinf(limit) || !elementOf(value).isFloat())
      continue;
    GraphBuilder b(end);
    value = b.map(graph::Function::Min, {value, b.full(elementOf(value), shapeOf(value), limit)});
    output.set(b.map(graph::Function::Max, {value, b.full(elementOf(value), shapeOf(value), -limit)}));
  }
}

} // namespace

Extension clipOutputs() {
  // Ahead of fusion, the clipping becomes part of the kernel that computes the output.
  return {"clip-outputs", {ClipOptions::declare()}, {{"before-optimize", "clip-outputs", "Clip the outputs", clip}}};
}

} // namespace example
