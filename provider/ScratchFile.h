#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pliant::provider {

/// A temporary file with no name, so that nothing is left however the process ends.
class ScratchFile {
public:
  ScratchFile();
  ScratchFile(const ScratchFile &) = delete;
  ScratchFile &operator=(const ScratchFile &) = delete;
  ~ScratchFile();

  void append(std::string_view bytes);
  /// What is added reads as zeros, and takes no space.
  void resize(uint64_t bytes);
  uint64_t size() const;
  std::string read() const;

  const int descriptor;
};

} // namespace pliant::provider
