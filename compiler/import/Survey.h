// Finds out how much of an ONNX model can be imported, for a host that runs the rest itself.
#pragma once

#include "mlir/IR/MLIRContext.h"

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace pliant {

struct Survey {
  /// Why the model cannot be imported. Empty if it can.
  std::string refusal;
  /// If it cannot: why not, for each node that is to blame, by that node's first output. It may be that none is.
  std::map<std::string, std::string> refusedNodes;
  /// If it can: the sizes of each output whose rank is static, with -1 for one that is dynamic.
  std::map<std::string, std::vector<int64_t>> outputShapes;
};

/// The model may also list among its inputs values that its nodes make. The nodes after a refused one then read that
/// input in place of its result.
Survey surveyOnnx(mlir::MLIRContext &context, const std::filesystem::path &path);

} // namespace pliant
