#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <span>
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

/// Returns 0 or an errno, which is ENODATA if the file ends too soon.
inline int readAt(int file, size_t offset, std::span<std::byte> target) {
  for (size_t done = 0; done < target.size();) {
    const ssize_t got = pread(file, target.data() + done, target.size() - done, static_cast<off_t>(offset + done));
    if (got == 0 || (got < 0 && errno != EINTR))
      return got == 0 ? ENODATA : errno;
    done += std::max<ssize_t>(got, 0);
  }
  return 0;
}

} // namespace pliant::runtime
