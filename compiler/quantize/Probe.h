// How the compiler runs a model on the user's samples, though it does not link the runtime.
#pragma once

#include "compiler/support/Npy.h"

#include <map>
#include <memory>

namespace pliant::quantize {

/// A loaded artifact.
class Probe {
public:
  virtual ~Probe() = default;
  /// The outputs for a sample's inputs and `more`. Those that feed a state are empty. Throws a CompileError that names
  /// the sample if it cannot be read, holds a NaN, or does not fit the model.
  virtual std::vector<NpyArray> run(const std::filesystem::path &sample,
                                    const std::map<std::string, NpyArray> &more) = 0;
};

/// A program that has the runtime fills this in.
struct SampleRunner {
  std::vector<std::filesystem::path> (*findSamples)(const std::filesystem::path &) = nullptr;
  std::unique_ptr<Probe> (*load)(const std::filesystem::path &artifact) = nullptr;
};
inline SampleRunner sampleRunner;

} // namespace pliant::quantize
