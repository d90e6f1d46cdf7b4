#pragma once

#include "runtime/core/Host.h"

namespace pliant::runtime {

/// Runs a native host program on `host`. What `host` throws meanwhile is thrown once the program has returned, since
/// generated code cannot be unwound.
void callNative(pliant_host_program *program, Host &host, const int64_t *sizes, void *const *inputs,
                void *const *weights);

} // namespace pliant::runtime
