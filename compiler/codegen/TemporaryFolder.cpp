#include "compiler/codegen/TemporaryFolder.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <fstream>

namespace pliant {

TemporaryFolder::TemporaryFolder() {
  llvm::SmallString<128> made;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("pliant", made))
    throw std::system_error(error, "cannot make a temporary folder");
  folder = std::filesystem::absolute(std::string(made));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

std::string TemporaryFolder::write(const std::string &name, std::string_view bytes) const {
  if (!(std::ofstream(pathOf(name), std::ios::binary) << bytes << std::flush))
    throw std::system_error(errno, std::generic_category(), "cannot write " + pathOf(name));
  return pathOf(name);
}

std::string TemporaryFolder::read(const std::string &name) const {
  auto bytes = llvm::MemoryBuffer::getFile(pathOf(name));
  if (!bytes)
    throw std::system_error(bytes.getError(), "cannot read " + pathOf(name));
  return (*bytes)->getBuffer().str();
}

} // namespace pliant
