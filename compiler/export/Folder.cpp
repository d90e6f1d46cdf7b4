#include "compiler/export/Folder.h"

#include "compiler/support/Error.h"
#include "runtime/format/ProtectedFiles.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/MemoryBuffer.h"

#include <fstream>

namespace pliant {
namespace {

namespace fs = std::filesystem;

constexpr const char *kListName = "pliant_files.txt";

std::string hashOfFile(const fs::path &path) {
  auto bytes = fs::is_regular_file(path) ? llvm::MemoryBuffer::getFile(path.string(), false, false) : nullptr;
  return bytes && *bytes ? llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef((*bytes)->getBuffer()))) : "";
}

/// Hashes by name.
std::map<std::string, std::string> readList(const fs::path &path) {
  std::map<std::string, std::string> hashes;
  std::ifstream list(path);
  for (std::string hash, name; list >> hash >> name;)
    if (fs::path(name).filename() == name)
      hashes[name] = hash;
  return hashes;
}

} // namespace

struct ExportFolder::File {
  explicit File(const fs::path &path) : file(path) {}
  format::AtomicFile file;
  llvm::BLAKE3 hash;
};

ExportFolder::ExportFolder(const fs::path &path) : path(path) {
  std::error_code error;
  if (fs::create_directories(path, error))
    newFolder.emplace(format::Leftover::Kind::EmptyFolder, path);
  if (error)
    throw std::system_error(error, "cannot make the folder " + path.string());
}

ExportFolder::~ExportFolder() {
  files.clear();
  // This removes only an empty folder.
  if (std::error_code ignored; newFolder)
    fs::remove(path, ignored);
}

void ExportFolder::append(const std::string &name, std::string_view bytes) {
  std::unique_ptr<File> &entry = files[name];
  if (!entry)
    entry = std::make_unique<File>(path / name);
  entry->file.write(bytes);
  entry->hash.update(llvm::StringRef(bytes));
}

void ExportFolder::commit() {
  std::map<std::string, std::string> earlier = readList(path / kListName);
  format::AtomicFile list(path / kListName);
  for (auto &[name, entry] : files) {
    std::string hash = llvm::toHex(entry->hash.final());
    list.write(hash + " " + name + "\n");
    if (std::string present = hashOfFile(path / name);
        fs::exists(path / name) && present != hash && (present.empty() || present != earlier[name]))
      throw CompileError("the export would replace " + (path / name).string() +
                         ", which is not as an export left it; move that file, or choose another folder");
  }
  std::erase_if(earlier, [&](const auto &old) {
    return files.contains(old.first) || hashOfFile(path / old.first) != old.second;
  });
  for (const auto &[name, hash] : earlier)
    format::refuseIfProtected(path / name);

  for (auto &[name, entry] : files)
    entry->file.commit();
  for (const auto &[name, hash] : earlier)
    fs::remove(path / name);
  list.commit();
  // The artifact is written next.
  for (const auto &[name, entry] : files)
    format::protectFile(path / name, "a file of the export");
  format::protectFile(path / kListName, "a file of the export");
}

} // namespace pliant
