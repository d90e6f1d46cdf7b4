// Measures a model on samples, by compiling copies of it for this machine and running those.
#pragma once

#include "compiler/config/Options.h"
#include "compiler/quantize/Probe.h"
#include "compiler/quantize/Rewrite.h"

namespace pliant::quantize {

/// Takes a module through all the steps after the quantiser's, and loads it. If `isExact`, those round nothing.
using LoadProbe = std::function<std::unique_ptr<Probe>(mlir::ModuleOp, bool isExact)>;

/// An *error* is the norm of what a floating-point output has changed by, over the output's own norm, across the
/// samples. Of several outputs, the worst counts, and caches do not.
class Calibration {
public:
  /// Runs the float model on each sample, and fills in the usage of the choices. The module must then stay as it is.
  Calibration(mlir::ModuleOp module, llvm::MutableArrayRef<Choice> choices, Paths samples, LoadProbe load);

  size_t countSamples() const { return samples.size(); }
  /// Without one, every error is 0.
  bool hasFloatOutput() const { return hasFloats; }
  double errorOf(ArrayRef<Choice> choices) const;
  /// The error of each choice, if all the other layers stay float. It takes a run for each, so it uses a few samples.
  std::vector<double> errorsAlone(ArrayRef<Choice> choices) const;

private:
  using Outputs = std::vector<NpyArray>;
  /// The model's own, without its caches.
  Outputs counted(Outputs all) const;

  mlir::ModuleOp module;
  Paths samples;
  LoadProbe load;
  /// The float model. After its own outputs come the tensors that a usage is made of.
  std::unique_ptr<Probe> exact;
  std::vector<bool> caches;
  bool hasFloats = false;
};

} // namespace pliant::quantize
