#include "compiler/quantize/Weights.h"

#include "compiler/interpret/Rotation.h"
#include "compiler/quantize/Rounding.h"

#include <numeric>

namespace pliant::quantize {
namespace {

using graph::EncodeOp;

/// Longer runs are no more exact, and would not fit AVX2's registers.
constexpr int64_t kRotation = 64;
/// Rotating and pairing add weights up, which must not overflow.
constexpr float kGreatestWeight = 1e30F;

template <typename T>
mlir::DenseElementsAttr constantOf(Type element, ArrayRef<int64_t> shape, const std::vector<T> &values) {
  return mlir::DenseElementsAttr::getFromRawBuffer(
      mlir::RankedTensorType::get(shape, element),
      {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)});
}

/// What the errors of one output's weights add up to, if each input channel is at its mean.
float meanError(graph::ConvOp conv, int64_t output, std::span<const float> errors, std::span<const float> means) {
  const int64_t channels = *shapeOf(conv.getFilter()).end()[-2].constant();
  const int64_t group = output * conv.getGroupsAttr().getInt() / *shapeOf(conv).back().constant();
  float sum = 0;
  for (auto [position, error] : llvm::enumerate(errors))
    sum += error * means[group * channels + position % channels];
  return sum;
}

} // namespace

Weights roundWeights(const Layer &layer, Form form, const Usage &usage) {
  Weights weights{.form = form, .depth = layer.depth};
  const bool inBlocks = form == Form::Blocks8 || form == Form::Blocks4;
  if (form != Form::Filter)
    weights.depth = static_cast<int64_t>(llvm::alignTo(layer.depth, inBlocks ? kBlock : EncodeOp::kLeastRotation));
  weights.rotation = std::gcd(weights.depth, kRotation);
  auto conv = dyn_cast<graph::ConvOp>(layer.ops[0]);
  std::vector<float> row(weights.depth), importance = usage.channels.importance(), meanErrors;
  importance.resize(weights.depth, 1);
  const std::vector<float> means = usage.channels.means();
  std::vector<int32_t> sums;

  const Array floats = layer.read();
  RoundedMatrix matrix;
  for (int64_t output = 0; output < layer.outputs; ++output) {
    llvm::fill(row, 0);
    std::memcpy(row.data(), floats.data.get() + output * layer.depth * sizeof(float), layer.depth * sizeof(float));
    if (!llvm::all_of(row, [](float weight) { return std::fabs(weight) <= kGreatestWeight; }))
      return {};
    if (inBlocks) {
      roundBlocks(row, importance, form == Form::Blocks4 ? 4 : 8, matrix);
    } else if (conv) {
      roundWhole(row, /*inPairs=*/mod(shapeOf(conv.getFilter()).end()[-2], 2) == 0, matrix);
      if (!means.empty())
        meanErrors.push_back(meanError(conv, output, row, means));
    } else {
      rotateRuns(row, weights.rotation);
      roundWhole(row, /*inPairs=*/true, matrix);
      matrix.scales.back() /= static_cast<float>(weights.rotation);
      sums.push_back(0);
      for (uint8_t code : ArrayRef(matrix.codes).take_back(weights.depth))
        sums.back() += static_cast<int8_t>(code) * EncodeOp::kZero;
    }
  }

  mlir::Builder b(layer.ops[0]);
  weights.codes = constantOf(inBlocks ? b.getIntegerType(8, false) : b.getI8Type(),
                             {layer.outputs, std::ssize(matrix.codes) / layer.outputs}, matrix.codes);
  weights.scales =
      constantOf(b.getF32Type(), {layer.outputs, std::ssize(matrix.scales) / layer.outputs}, matrix.scales);
  if (!sums.empty())
    weights.offsets = constantOf(b.getI32Type(), layer.outputs, sums);
  else if (!meanErrors.empty())
    weights.offsets = constantOf(b.getF32Type(), layer.outputs, meanErrors);
  weights.error = matrix.signal > 0 ? std::sqrt(matrix.noise / matrix.signal) : 0;
  return weights;
}

} // namespace pliant::quantize
