#include "runtime/format/Container.h"

#include "runtime/format/KernelAbi.h"

#include <algorithm>
#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace pliant::format {

struct Checksum::State {
  XXH3_state_t hash;
};

Checksum::Checksum() : state(std::make_unique<State>()) { XXH3_64bits_reset(&state->hash); }

Checksum::~Checksum() = default;

void Checksum::add(std::span<const std::byte> bytes) { XXH3_64bits_update(&state->hash, bytes.data(), bytes.size()); }

uint64_t Checksum::finish(Header header) {
  header.checksum = 0;
  add(std::as_bytes(std::span(&header, 1)));
  return XXH3_64bits_digest(&state->hash);
}

bool startsLikeArtifact(std::span<const std::byte> start) {
  return !start.empty() && std::memcmp(start.data(), kMagic.data(), std::min(start.size(), kMagic.size())) == 0;
}

Header readHeader(std::span<const std::byte> start, uint64_t fileSize, const std::string &name) {
  using std::to_string;
  if (start.empty())
    throw ArtifactError(name + " is not a Pliant artifact: it is empty");
  if (!startsLikeArtifact(start))
    throw ArtifactError(name + " is not a Pliant artifact; 'pliant compile' makes one from a model");
  if (start.size() < sizeof(Header))
    throw ArtifactError(name + " is cut short: it has only " + to_string(start.size()) + " bytes");

  Header header;
  std::memcpy(&header, start.data(), sizeof header);
  if (header.version > kFormatVersion)
    throw ArtifactError(name + " needs a newer Pliant: it has format version " + to_string(header.version) +
                        ", and Pliant " PLIANT_VERSION " reads up to version " + to_string(kFormatVersion));
  if (fileSize < header.fileSize)
    throw ArtifactError(name + " is cut short: it has " + to_string(fileSize) + " of its " +
                        to_string(header.fileSize) + " bytes");
  if (fileSize > header.fileSize)
    throw ArtifactError(name + " is damaged: it has " + to_string(fileSize) + " bytes, but should have " +
                        to_string(header.fileSize));
  return header;
}

namespace {

bool liesWithin(const Blob &blob, std::span<const std::byte> file) {
  return blob.offset() % kBufferAlignment == 0 && blob.offset() <= file.size() &&
         blob.size() <= file.size() - blob.offset();
}

bool isWellFormed(std::span<const std::byte> model) {
  constexpr unsigned kMaxDepth = 512; // Each nested If takes two levels.
  constexpr unsigned kMaxTables = 100'000'000;
  if (model.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
    return false;
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(model.data()), model.size(), kMaxDepth, kMaxTables);
  if (!VerifyModelBuffer(verifier))
    return false;
  // The verifier aligns a vector only for its 4-byte length, and engines' bounds are copied out bytewise, which leaves
  // this one.
  const auto &registers = *GetModel(model.data())->program()->registers();
  return registers.size() == 0 || reinterpret_cast<uintptr_t>(registers.Data()) % alignof(int64_t) == 0;
}

} // namespace

const Model &readContainer(std::span<const std::byte> file, const std::string &name) {
  const Header header = readHeader(file, file.size(), name);
  Checksum checksum;
  checksum.add(file.subspan(sizeof header));
  if (checksum.finish(header) != header.checksum)
    throw ArtifactError(name + " is damaged: its checksum does not match its contents");

  if (!liesWithin({header.modelOffset, header.modelSize}, file) ||
      !isWellFormed(file.subspan(header.modelOffset, header.modelSize)))
    throw ArtifactError(name + " is damaged: its description of the model is malformed");
  const Model &model = *GetModel(file.data() + header.modelOffset);

  for (const Weight *weight : *model.weights())
    if (!liesWithin(*weight->data(), file))
      throw ArtifactError(name + " is damaged: a weight is misplaced");
  for (const Library *library : *model.libraries())
    if (!liesWithin(*library->code(), file))
      throw ArtifactError(name + " is damaged: its code is misplaced");
  for (const DeviceModule *module : itemsOf(model.device_modules()))
    if (const Blob &text = *module->text(); !liesWithin(*module->binary(), file) || !liesWithin(text, file) ||
                                            text.size() == 0 || file[text.offset() + text.size() - 1] != std::byte{0})
      throw ArtifactError(name + " is damaged: its code for a device is misplaced");
  for (const Engine *engine : itemsOf(model.engines()))
    if (!liesWithin(*engine->onnx(), file) || (engine->stand_in() && !liesWithin(*engine->stand_in(), file)))
      throw ArtifactError(name + " is damaged: a cluster is misplaced");
  return model;
}

} // namespace pliant::format
