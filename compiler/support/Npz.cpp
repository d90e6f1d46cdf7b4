#include "compiler/support/Npz.h"

#include "compiler/support/Error.h"

#include <memory>
#include <zip.h>

namespace pliant {
namespace {

/// The stated size is not trusted, so memory grows only with what really comes out.
std::string extract(zip_t *archive, zip_uint64_t index, const std::string &name) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(zip_fopen_index(archive, index, 0), zip_fclose);
  if (!entry)
    throw CompileError("cannot read " + name + ": " + zip_strerror(archive));
  std::string contents;
  std::array<char, 1 << 16> piece;
  while (const zip_int64_t size = zip_fread(entry.get(), piece.data(), piece.size())) {
    if (size < 0)
      throw CompileError("cannot read " + name + ": " + zip_file_strerror(entry.get()));
    contents.append(piece.data(), size);
  }
  return contents;
}

} // namespace

std::map<std::string, NpyArray> readNpz(const std::filesystem::path &path,
                                        const std::map<std::string, format::ElementType> &expected) {
  int code = 0;
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    throw CompileError("cannot read " + path.string() + ": " + cause);
  }
  std::map<std::string, NpyArray> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char *entry = zip_get_name(archive.get(), index, 0);
    std::string name = entry ? entry : "";
    if (name.ends_with(".npy"))
      name.resize(name.size() - 4);
    const std::string place = "'" + name + "' in " + path.string();
    const auto type = expected.find(name);
    if (arrays.contains(name))
      throw CompileError(place + " is there twice");
    arrays[name] = parseNpy(extract(archive.get(), index, place), place,
                            type == expected.end() ? format::ElementType() : type->second);
  }
  return arrays;
}

} // namespace pliant
