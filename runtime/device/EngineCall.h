#pragma once

#include "runtime/device/Streams.h"

#include <functional>

namespace pliant::runtime {

/// Runs an engine on operands as CallEngine in artifact.fbs lists them. If they hold no outputs, `allocate` gives the
/// memory for each.
void runEngine(const Engine &engine, Streams &streams, void *const *buffers, const int64_t *sizes,
               const std::function<void *(size_t output, int64_t bytes)> &allocate);

} // namespace pliant::runtime
