#include "runtime/format/SharedLibrary.h"

#include <dlfcn.h>

namespace pliant::format {

SharedLibrary::SharedLibrary(const std::vector<std::string> &names) {
  std::string causes;
  for (const std::string &name : names) {
    handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle)
      return;
    causes += (causes.empty() ? "" : "; ") + std::string(dlerror());
  }
  throw LibraryError(causes);
}

void *SharedLibrary::address(const std::string &name) const {
  if (void *found = dlsym(handle, name.c_str()))
    return found;
  throw LibraryError(dlerror());
}

} // namespace pliant::format
