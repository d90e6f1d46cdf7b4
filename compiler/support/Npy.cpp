#include "compiler/support/Npy.h"

#include "compiler/support/Error.h"
#include "runtime/format/AtomicFile.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <optional>
#include <sstream>
#include <string_view>

namespace pliant {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads the pieces of a file, and knows before allocating whether the file is long enough.
class Reader {
public:
  explicit Reader(const std::filesystem::path &path) : name(path.string()) {
    std::error_code error;
    remaining = std::filesystem::file_size(path, error);
    if (!error)
      stream = std::make_unique<std::ifstream>(path, std::ios::binary);
    if (error || !*stream)
      throw CompileError("cannot read " + name + ": " + (error ? error.message() : std::strerror(errno)));
  }
  Reader(std::string contents, std::string name)
      : name(std::move(name)), remaining(contents.size()),
        stream(std::make_unique<std::istringstream>(std::move(contents))) {}

  template <typename Bytes = std::string>
  Bytes take(uint64_t count) {
    if (count > remaining)
      fail("is cut short: it lacks at least " + std::to_string(count - remaining) + " bytes");
    Bytes bytes(count, {});
    if (!stream->read(reinterpret_cast<char *>(bytes.data()), static_cast<std::streamsize>(count)))
      fail("could not be read to its end");
    remaining -= count;
    return bytes;
  }

  [[noreturn]] void fail(const std::string &predicate) const { throw CompileError(name + " " + predicate); }

  uint64_t bytesLeft() const { return remaining; }

private:
  std::string name;
  uint64_t remaining;
  std::unique_ptr<std::istream> stream;
};

/// Returns the Python dictionary that describes the array, without spaces and with only single quotes.
std::string readDictionary(Reader &reader) {
  if (reader.bytesLeft() < kNpyMagic.size() || reader.take(kNpyMagic.size()) != kNpyMagic)
    reader.fail("is not a .npy file");
  const int version = static_cast<unsigned char>(reader.take(2)[0]);
  if (version < 1 || version > 3)
    reader.fail("has version " + std::to_string(version) + " of the .npy format, but Pliant reads versions 1 to 3");
  const std::string lengthBytes = reader.take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  std::string text = reader.take(length);
  std::erase(text, ' ');
  std::ranges::replace(text, '"', '\'');
  return text;
}

/// The text between `opening` and the next `closing`.
std::optional<std::string_view> between(std::string_view text, std::string_view opening, char closing) {
  const size_t start = text.find(opening);
  if (start == std::string_view::npos)
    return std::nullopt;
  text.remove_prefix(start + opening.size());
  const size_t end = text.find(closing);
  return end == std::string_view::npos ? std::nullopt : std::optional(text.substr(0, end));
}

std::optional<int64_t> parseSize(std::string_view text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
  return error == std::errc() && end == text.end() && size >= 0 ? std::optional(size) : std::nullopt;
}

std::vector<int64_t> parseShape(std::string_view text, const Reader &reader) {
  std::vector<int64_t> shape;
  for (size_t start = 0; start < text.size();) {
    const std::string_view part = text.substr(start, text.find(',', start) - start);
    const std::optional<int64_t> size = parseSize(part);
    if (!size)
      reader.fail("has a malformed shape, (" + std::string(text) + ")");
    shape.push_back(*size);
    start += part.size() + 1;
  }
  return shape;
}

/// `descriptor` is a byte order, a kind and a size, such as "<f4".
const format::ElementTypeInfo &parseType(std::string_view descriptor, format::ElementType expected,
                                         const Reader &reader) {
  const format::ElementTypeInfo *type = nullptr, *narrow = format::findElementType(expected);
  if (descriptor.size() >= 3 && descriptor.find_first_of("<>|=") == 0) {
    const size_t size = parseSize(descriptor.substr(2)).value_or(0);
    // float8_e5m2 alone calls itself a float.
    const bool isRaw =
        descriptor[1] == 'V' || (descriptor.substr(1) == "f1" && expected == format::ElementType::Float8E5M2);
    type = isRaw && narrow && narrow->kind == 'V' && narrow->size == size
               ? narrow
               : format::findElementType(descriptor[1], size);
  }
  if (!type)
    reader.fail("holds the type '" + std::string(descriptor) + "', which Pliant lacks");
  return *type;
}

std::vector<std::byte> fortranToC(const std::vector<std::byte> &data, std::span<const int64_t> shape, size_t size) {
  std::vector<std::byte> result(data.size());
  for (size_t element = 0; element < data.size() / size; ++element) {
    size_t target = 0;
    size_t rest = element;
    for (const int64_t extent : shape) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&result[target * size], &data[element * size], size);
  }
  return result;
}

NpyArray readArray(Reader reader, format::ElementType expected) {
  const std::string dictionary = readDictionary(reader);
  const auto descriptor = between(dictionary, "'descr':'", '\'');
  const auto order = between(dictionary, "'fortran_order':", 'e'); // The last letter of both True and False.
  const auto shape = between(dictionary, "'shape':(", ')');
  if (dictionary.find("'descr':[") != std::string::npos)
    reader.fail("holds records, not numbers");
  if (!descriptor || !shape || (order != "Tru" && order != "Fals"))
    reader.fail("has a malformed header");

  const format::ElementTypeInfo &type = parseType(*descriptor, expected, reader);
  NpyArray array{type.type, parseShape(*shape, reader)};
  uint64_t bytes = type.size;
  for (const int64_t extent : array.shape)
    if (__builtin_mul_overflow(bytes, extent, &bytes))
      reader.fail("has an impossibly large shape, (" + std::string(*shape) + ")");
  array.data = reader.take<std::vector<std::byte>>(bytes);

  if (descriptor->front() == '>')
    for (size_t offset = 0; offset < bytes; offset += type.size)
      std::ranges::reverse(std::span(array.data).subspan(offset, type.size));
  if (order == "Tru")
    array.data = fortranToC(array.data, array.shape, type.size);
  return array;
}

} // namespace

NpyArray readNpy(const std::filesystem::path &path, format::ElementType expected) {
  return readArray(Reader(path), expected);
}

NpyArray parseNpy(std::string contents, const std::string &name, format::ElementType expected) {
  return readArray(Reader(std::move(contents), name), expected);
}

std::string npyHeader(format::ElementType type, std::span<const int64_t> shape) {
  const format::ElementTypeInfo &info = *format::findElementType(type);
  std::string dictionary = std::string("{'descr': '") + (info.size == 1 ? '|' : '<') + info.kind +
                           std::to_string(info.size) + "', 'fortran_order': False, 'shape': (";
  for (const int64_t extent : shape)
    dictionary += std::to_string(extent) + ",";
  dictionary += ")}";

  // The format asks for the data to start at a multiple of 64 bytes.
  const size_t unpadded = kNpyMagic.size() + 4 + dictionary.size() + 1;
  dictionary += std::string(-unpadded % 64, ' ') + '\n';
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(dictionary.size() & 0xff) +
         static_cast<char>(dictionary.size() >> 8) + dictionary;
}

void writeNpy(const std::filesystem::path &path, const NpyArray &array) {
  format::AtomicFile file(path);
  file.write(npyHeader(array.type, array.shape));
  file.write(array.data);
  file.commit();
}

} // namespace pliant
