#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace pliant::format {

struct LibraryError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A vendor's library, opened on demand and never closed: most leave threads or exit handlers behind. Failures throw a
/// LibraryError with the loader's own words.
class SharedLibrary {
public:
  /// The first of these that opens.
  explicit SharedLibrary(const std::vector<std::string> &names);

  template <typename Function>
  Function *get(const std::string &name) const {
    return reinterpret_cast<Function *>(address(name));
  }

private:
  void *address(const std::string &name) const;

  void *handle = nullptr;
};

} // namespace pliant::format
