#include "tools/pliant/Data.h"

#include "compiler/import/TensorFile.h"
#include "compiler/support/Error.h"
#include "compiler/support/FileExtension.h"
#include "compiler/support/Npz.h"
#include "runtime/format/ProtectedFiles.h"

#include "llvm/ADT/StringRef.h"

namespace pliant::tool {
namespace {

namespace fs = std::filesystem;
using Types = std::map<std::string, format::ElementType>;

Types typesOf(const pliant_model &model) {
  Types types;
  for (size_t i = 0; const pliant_port *port = pliant_model_input(&model, i); ++i)
    types[pliant_port_name(port)] = static_cast<format::ElementType>(pliant_port_type(port));
  return types;
}

/// In order, and without the hidden files that archivers and editors leave.
std::vector<fs::path> entriesOf(const fs::path &folder) {
  std::error_code error;
  std::vector<fs::path> entries(fs::directory_iterator(folder, error), {});
  if (error)
    throw CompileError("cannot read " + folder.string() + ": " + error.message());
  std::erase_if(entries, [](const fs::path &entry) { return entry.filename().string().starts_with('.'); });
  std::ranges::sort(entries);
  return entries;
}

bool holdsOneArray(const fs::path &file) { return extensionOf(file) == ".npy" || extensionOf(file) == ".pb"; }

/// The number in "input_2" or "output_2", which is how ONNX's own test data is named.
std::optional<size_t> numberAfter(llvm::StringRef prefix, llvm::StringRef stem) {
  size_t number = 0;
  return stem.consume_front(prefix) && !stem.getAsInteger(10, number) ? std::optional(number) : std::nullopt;
}

} // namespace

NpyArray readInput(const pliant_model &model, const std::string &name, const fs::path &file) {
  Types types = typesOf(model);
  if (extensionOf(file) == ".pb")
    return readTensorProto(file).second;
  if (extensionOf(file) != ".npz")
    return readNpy(file, types[name]);
  measure::Feed arrays = readNpz(file, types);
  if (arrays.size() != 1 && !arrays.contains(name))
    throw CompileError(file.string() + " has no array called '" + name + "'");
  return std::move(arrays.size() == 1 ? arrays.begin()->second : arrays[name]);
}

std::vector<fs::path> findSamples(const fs::path &path) {
  if (extensionOf(path) == ".npz")
    return {path};
  const auto isSample = [](const fs::path &entry) {
    return fs::is_directory(entry) ? std::ranges::any_of(entriesOf(entry), holdsOneArray)
                                   : extensionOf(entry) == ".npz";
  };
  std::vector<fs::path> samples = entriesOf(path);
  std::erase_if(samples, std::not_fn(isSample));
  if (isSample(path))
    samples.insert(samples.begin(), path);
  if (samples.empty())
    throw CompileError(path.string() + " holds no .npy, .npz or .pb file");
  return samples;
}

void protectSamples(const fs::path &path) {
  for (const fs::path &sample : findSamples(path))
    for (const fs::path &file : fs::is_directory(sample) ? entriesOf(sample) : std::vector{sample})
      if (holdsOneArray(file) || file == sample)
        format::protectFile(file, "an input");
}

measure::Feed readSample(const pliant_model &model, const fs::path &sample) {
  const Types types = typesOf(model);
  if (!fs::is_directory(sample))
    return readNpz(sample, types);
  measure::Feed feed;
  for (const fs::path &file : entriesOf(sample)) {
    std::string name = file.stem();
    if (!holdsOneArray(file) || (!types.contains(name) && numberAfter("output_", name)))
      continue;
    auto [ownName, array] = extensionOf(file) == ".pb" ? readTensorProto(file) : std::pair<std::string, NpyArray>();
    if (types.contains(ownName))
      name = ownName;
    else if (const pliant_port *port = pliant_model_input(&model, numberAfter("input_", name).value_or(SIZE_MAX));
             port && !types.contains(name))
      name = pliant_port_name(port);
    if (feed.contains(name))
      throw CompileError(sample.string() + " holds input '" + name + "' twice");
    feed[name] = extensionOf(file) == ".pb" ? std::move(array) : readInput(model, name, file);
  }
  return feed;
}

} // namespace pliant::tool
