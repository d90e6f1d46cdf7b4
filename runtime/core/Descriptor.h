#pragma once

#include <unistd.h>

namespace pliant::runtime {

/// Closes a file descriptor, unless it is negative.
struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() {
    if (number >= 0)
      close(number);
  }

  const int number;
};

} // namespace pliant::runtime
