// Makes an engine's C interface out of a class, with a constructor from the cluster and a `run`, which throw on
// failure. One that keeps something for each stream also has a `release`.
#pragma once

#include "pliant/engine.h"

#include <cstddef>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>

namespace pliant::engines {

inline size_t bytesOf(const pliant_engine_port &port, const int64_t *shape) {
  return std::accumulate(shape, shape + port.rank, port.element_bytes, std::multiplies());
}

/// For the results of callbacks, whose reason for failing Pliant has kept.
template <typename Result>
Result granted(Result result) {
  if (!result)
    throw std::runtime_error("Pliant refused a request");
  return result;
}

const char *messageOf(auto action) noexcept {
  thread_local std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception &error) {
    return (message = error.what()).c_str();
  }
}

/// Thrown by a constructor: the engine works, but cannot take the cluster.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename Engine>
Engine *create(const pliant_engine_cluster &cluster) try {
  return new Engine(cluster);
} catch (const Refusal &) {
  if (cluster.struct_size > offsetof(pliant_engine_cluster, is_refused))
    *cluster.is_refused = 1;
  throw;
}

template <typename Engine>
inline constexpr pliant_engine_functions kFunctions{
    sizeof(pliant_engine_functions),
    [](const pliant_engine_cluster *cluster, void **engine) {
      return messageOf([&] { *engine = create<Engine>(*cluster); });
    },
    [](void *engine, const pliant_engine_call *call) {
      return messageOf([&] { static_cast<Engine *>(engine)->run(*call); });
    },
    [](void *engine) { delete static_cast<Engine *>(engine); },
    [](void *engine, void *stream) {
      if constexpr (requires(Engine each) { each.release(stream); })
        static_cast<Engine *>(engine)->release(stream);
    },
};

} // namespace pliant::engines
