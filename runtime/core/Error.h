#pragma once

#include "pliant/pliant.h"

#include <stdexcept>
#include <string>

namespace pliant::runtime {

/// A failure on its way to the C API, which returns the status and keeps the message.
struct Error : std::runtime_error {
  Error(pliant_status status, const std::string &message) : std::runtime_error(message), status(status) {}
  pliant_status status;
};

} // namespace pliant::runtime
