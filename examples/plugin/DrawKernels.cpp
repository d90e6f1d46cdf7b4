#include "compiler/config/Providers.h"
#include "compiler/ir/Source.h"
#include "examples/plugin/Plugin.h"
#include "runtime/format/AtomicFile.h"

#include "llvm/Support/GraphWriter.h"

namespace example {
namespace {

using namespace pliant;
using mlir::func::CallOp;

struct DrawingOptions {
  bool showsNodes = true;

  static Provider declare() {
    return {"Drawing",
            {option<&DrawingOptions::showsNodes>({"show-nodes", "true|false", "List each kernel's source nodes."})}};
  }
};

void draw(const Task &, mlir::ModuleOp module, const std::filesystem::path &output, const CompileOptions &options) {
  format::AtomicFile file(output);
  file.write("digraph kernels {\n");
  llvm::DenseMap<Operation *, size_t> numbers;
  mainOf(module).walk([&](CallOp call) {
    size_t number = numbers.try_emplace(call, numbers.size()).first->second;
    std::string label = call.getCallee().str();
    if (options.get<DrawingOptions>().showsNodes)
      label += "\n" + llvm::join(nodeNames(call.getLoc()), "\n");
    file.write(llvm::formatv("  k{0} [label=\"{1}\"];\n", number, llvm::DOT::EscapeString(label)).str());
    for (Value operand : call.getOperands()) {
      while (auto reshape = operand.getDefiningOp<graph::ReshapeOp>())
        operand = reshape.getInput();
      if (auto producer = operand.getDefiningOp<CallOp>())
        file.write(llvm::formatv("  k{0} -> k{1};\n", numbers[producer], number).str());
    }
  });
  file.write("}\n");
  file.commit();
}

} // namespace

Task drawKernels(const Registry &registry) {
  const Task &whole = registry.plainTask("onnx-to-executable");
  std::vector<Step> steps = whole.steps;
  std::erase_if(steps, [](const Step &step) { return step.stage != "optimize" && step.stage != "plan"; });
  return {.name = "onnx-to-dot",
          .summary = "Draw an ONNX model's kernels for Graphviz",
          .providers = {ShapeOptions::declare(), DebugOptions::declare(), DrawingOptions::declare()},
          .read = whole.read,
          .steps = steps,
          .write = draw};
}

} // namespace example
