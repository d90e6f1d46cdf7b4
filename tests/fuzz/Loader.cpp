// Everything that loading checks before it maps any code. The checksum is put right, so that the rest is reached.
#include "runtime/core/Program.h"
#include "runtime/core/Signature.h"
#include "tests/fuzz/InputFile.h"

#include <cstring>

using namespace pliant;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::vector<uint8_t> file(data, data + size);
  if (format::Header header; size >= sizeof header) {
    std::memcpy(&header, data, sizeof header);
    header.fileSize = size;
    format::Checksum checksum;
    checksum.add(std::as_bytes(std::span(file)).subspan(sizeof header));
    header.checksum = checksum.finish(header);
    std::memcpy(file.data(), &header, sizeof header);
  }
  try {
    const runtime::Artifact artifact(test::fileWith(file.data(), size));
    const runtime::Signature signature(artifact);
    runtime::decodeProgram(artifact, 0, std::vector<void *>(64));
  } catch (const format::ArtifactError &) {
    return 0;
  }
  return 0;
}
