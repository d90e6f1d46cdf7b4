// A model's inputs and outputs, and the checks that a caller's arrays must pass.
#pragma once

#include "pliant/pliant.h"
#include "runtime/core/Artifact.h"

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

struct pliant_port {
  struct Axis : pliant_axis {
    uint32_t reg = 0;      ///< On an input's dynamic axis, the register of its dimension.
    bool defines = false;  ///< Whether this is the first axis with that dimension.
    size_t firstInput = 0; ///< The input that has that first axis.
  };

  const char *name;
  pliant_type type;
  size_t elementSize;
  uint32_t buffer;
  bool mayStayOnCuda; ///< Whether the program only copies it to or from there.
  std::vector<Axis> shape;
};

namespace pliant::runtime {

/// Points into the artifact for its names.
class Signature {
public:
  explicit Signature(const Artifact &artifact);

  /// Checks the arrays, and stores their addresses and dimensions. `ordered` is workspace, with a place for each input.
  /// Throws an input error that names the first fault.
  void bind(std::span<const pliant_input> given, std::span<const pliant_input *> ordered, std::span<int64_t> registers,
            std::span<void *> buffers) const;

  std::vector<pliant_port> inputs;
  std::vector<pliant_port> outputs;

  /// As the table State of artifact.fbs, and checked against the ports.
  struct StatePair {
    size_t output, input;
    int64_t axis, lengthInput;
  };
  std::vector<StatePair> states;
  int64_t lastPositionsInput; ///< Likewise for Model.last_positions_input.

private:
  StatePair decodeState(const format::State &state, const Artifact &artifact) const;
  void putInOrder(std::span<const pliant_input> given, std::span<const pliant_input *> ordered) const;
  void bindShape(const pliant_port &port, const pliant_input &input, std::span<int64_t> registers) const;

  std::unordered_map<std::string_view, size_t> inputsByName;
};

} // namespace pliant::runtime
