#include "tools/pliant/NpzWriter.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"

namespace pliant::tool {
namespace {

using U16 = uint16_t;
using U32 = uint32_t;
using U64 = uint64_t;

constexpr U16 kZip64Version = 45;
constexpr U16 kUtf8Names = 1 << 11;
constexpr U16 kFirstOfJanuary1980 = 0x21;
/// In a short field: the value is in the ZIP64 record.
constexpr U32 kSeeZip64 = UINT32_MAX;

/// The integers' bytes, little-endian and unpadded.
template <typename... Fields>
std::string pack(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char *>(&fields), sizeof fields), ...);
  return bytes;
}

} // namespace

void NpzWriter::add(const std::string &name, format::ElementType type, std::span<const int64_t> shape,
                    std::span<const std::byte> data) {
  const std::string fileName = name + ".npy";
  if (fileName.size() > UINT16_MAX)
    throw std::system_error(std::make_error_code(std::errc::filename_too_long), "cannot store an output in a .npz");
  const std::string header = npyHeader(type, shape);
  U32 crc = llvm::crc32(llvm::arrayRefFromStringRef(header));
  if (!data.empty())
    crc = llvm::crc32(crc, {reinterpret_cast<const uint8_t *>(data.data()), data.size()});
  const U64 size = header.size() + data.size();

  // The fields that the entry's own header and the directory have in common, up to the length of the extra field.
  const std::string common = pack(kZip64Version, kUtf8Names, /*method*/ U16{0}, /*time*/ U16{0}, kFirstOfJanuary1980,
                                  crc, kSeeZip64, kSeeZip64, static_cast<U16>(fileName.size()));
  const std::string localExtra = pack(U16{1}, U16{16}, size, size);
  const std::string directoryExtra = pack(U16{1}, U16{24}, size, size, /*offset*/ file.size());
  directory += "PK\1\2" + pack(kZip64Version) + common + pack(static_cast<U16>(directoryExtra.size())) +
               pack(/*comment*/ U16{0}, /*disk*/ U16{0}, /*attributes*/ U16{0}, U32{0}, /*offset*/ kSeeZip64) +
               fileName + directoryExtra;
  ++entries;
  file.write("PK\3\4" + common + pack(static_cast<U16>(localExtra.size())) + fileName + localExtra + header);
  file.write(data);
}

void NpzWriter::finish() {
  const U64 start = file.size();
  file.write(directory);
  const U64 end = file.size();
  file.write("PK\6\6" + pack(/*length*/ U64{44}, kZip64Version, kZip64Version, /*disks*/ U32{0}, U32{0}, entries,
                             entries, end - start, start));
  file.write("PK\6\7" + pack(/*disk*/ U32{0}, end, /*disks*/ U32{1}));
  file.write("PK\5\6" +
             pack(/*disks*/ U16{0}, U16{0}, /*entries*/ kSeeZip64, kSeeZip64, kSeeZip64, /*comment*/ U16{0}));
  file.commit();
}

} // namespace pliant::tool
