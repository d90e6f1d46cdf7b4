// A source model on the reference interpreter, for `pliant verify`.
#pragma once

#include "compiler/config/Options.h"
#include "compiler/support/Npy.h"

#include <memory>

namespace pliant {

/// What one kernel should give.
struct KernelResult {
  size_t number; ///< Its position among the kernels that `inspect` lists.
  NpyArray array;
  bool isPartial; ///< It writes a part of a concat, and what is zero here may be anything.
};

/// Everything here throws a CompileError if the model or the inputs are at fault.
class Reference {
public:
  using Inputs = std::map<std::string, NpyArray>;

  Reference(const std::filesystem::path &source, const CompileOptions &options);
  ~Reference();

  std::string sha256() const;
  /// Runs the model as it was imported, before any rewrite. Gives the outputs with their names.
  std::vector<std::pair<std::string, NpyArray>> run(const Inputs &inputs) const;
  /// Runs the model as it is cut into kernels, and gives every result in the order of running.
  std::vector<KernelResult> trace(const Inputs &inputs) const;

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace pliant
