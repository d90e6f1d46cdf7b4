// Makes an engine's C interface out of a class, with a constructor from the cluster and a `run`, which throw on
// failure.
#pragma once

#include "pliant/engine.h"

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

template <typename Engine>
inline constexpr pliant_engine_functions kFunctions{sizeof(pliant_engine_functions),
                                                    [](const pliant_engine_cluster *cluster, void **engine) {
                                                      return messageOf([&] { *engine = new Engine(*cluster); });
                                                    },
                                                    [](void *engine, const pliant_engine_call *call) {
                                                      return messageOf(
                                                          [&] { static_cast<Engine *>(engine)->run(*call); });
                                                    },
                                                    [](void *engine) { delete static_cast<Engine *>(engine); }};

} // namespace pliant::engines
