#pragma once

#include "runtime/device/Streams.h"

#include <functional>

namespace pliant::runtime {

/// What the run that calls an engine does for it. Each may throw.
struct EngineServices {
  /// Gives the memory for an output. Empty if the operands hold the outputs.
  std::function<void *(size_t output, int64_t bytes)> allocate;
  /// Is told how much scratch the call has asked for so far.
  std::function<void(uint64_t bytes)> charge;
  std::function<void()> poll;
};

/// Runs an engine on operands as CallEngine in artifact.fbs lists them.
void runEngine(const Engine &engine, Streams &streams, void *const *buffers, const int64_t *sizes,
               const EngineServices &services);

} // namespace pliant::runtime
