#include "tools/pliant/NpzWriter.h"

#include "runtime/format/AtomicFile.h"

#include <array>
#include <deque>
#include <memory>
#include <system_error>
#include <utility>
#include <zip.h>

namespace pliant::tool {
namespace {

/// Has libzip write to an AtomicFile, since its own temporary file would outlive a kill.
struct Sink {
  format::AtomicFile file;
  uint64_t position = 0;
  std::exception_ptr failure = nullptr;

  static zip_int64_t serve(void *self, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    Sink &sink = *static_cast<Sink *>(self);
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_TELL_WRITE:
      return static_cast<zip_int64_t>(sink.position);
    case ZIP_SOURCE_SEEK_WRITE:
      sink.position = zip_source_seek_compute_offset(sink.position, sink.file.size(), data, size, nullptr);
      return 0;
    case ZIP_SOURCE_WRITE:
      try {
        sink.file.writeAt(std::exchange(sink.position, sink.position + size), {static_cast<std::byte *>(data), size});
        return static_cast<zip_int64_t>(size);
      } catch (...) {
        sink.failure = std::current_exception();
        return -1;
      }
    default:
      return 0;
    }
  }
};

} // namespace

void writeNpz(const std::filesystem::path &path, std::span<const NamedArray> arrays) {
  Sink sink{format::AtomicFile(path)};
  std::deque<std::string> headers;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(zip_source_function_create(Sink::serve, &sink, nullptr), ZIP_TRUNCATE, nullptr),
      zip_discard);
  const auto require = [&](bool succeeded, std::errc cause = std::errc::io_error) {
    if (sink.failure)
      std::rethrow_exception(sink.failure);
    if (!succeeded)
      throw std::system_error(std::make_error_code(cause), "cannot write " + path.string());
  };
  require(archive != nullptr);
  for (const NamedArray &array : arrays) {
    const std::string name = array.name + ".npy";
    require(name.size() <= UINT16_MAX, std::errc::filename_too_long);
    std::string &header = headers.emplace_back(npyHeader(array.type, array.shape));
    const std::array<zip_buffer_fragment_t, 2> parts{
        {{reinterpret_cast<zip_uint8_t *>(header.data()), header.size()},
         {reinterpret_cast<zip_uint8_t *>(const_cast<std::byte *>(array.data.data())), array.data.size()}}};
    zip_source_t *contents = zip_source_buffer_fragment(archive.get(), parts.data(), parts.size(), /*freep=*/0);
    const zip_int64_t entry = zip_file_add(archive.get(), name.c_str(), contents, ZIP_FL_OVERWRITE);
    // A fixed date makes equal outputs equal files.
    constexpr uint16_t kFirstOfJanuary1980 = 0x21;
    require(entry >= 0 && zip_set_file_compression(archive.get(), entry, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_dostime(archive.get(), entry, 0, kFirstOfJanuary1980, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  std::ignore = archive.release();
  sink.file.commit();
}

} // namespace pliant::tool
