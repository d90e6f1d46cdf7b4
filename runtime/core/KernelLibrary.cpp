#include "runtime/core/KernelLibrary.h"

#include "runtime/core/Descriptor.h"
#include "runtime/core/Error.h"
#include "runtime/format/CpuFeatures.h"

#include <dlfcn.h>
#include <filesystem>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>

namespace pliant::runtime {
namespace {

/// Why the library cannot be used, such as "avx512f, which this CPU lacks". Empty if it can.
std::string obstacleTo(const format::Library &library, const format::CpuLevel *cap) {
  std::string lacking;
  std::string capped;
  for (const flatbuffers::String *feature : *library.features()) {
    if (!format::hostHasFeature(feature->c_str()))
      lacking += feature->str() + ", ";
    else if (cap && !cap->allows(feature->c_str()))
      capped += feature->str() + ", ";
  }
  if (!lacking.empty())
    return lacking + "which this CPU lacks";
  if (!capped.empty())
    return capped + "which max_cpu '" + std::string(cap->name) + "' rules out";
  for (const flatbuffers::String *feature : *library.features())
    if (!format::hostPermitsFeature(feature->c_str()))
      return feature->str() + ", which Linux does not let this process use";
  return "";
}

/// 0 if the artifact has no code.
size_t chooseLibrary(const Artifact &artifact, std::string_view maxCpu) {
  const format::CpuLevel *cap = format::findCpuLevel(maxCpu);
  if (!cap && maxCpu != "cpu" && maxCpu != "cpu:x86-64-all")
    throw Error(PLIANT_ERROR_USAGE,
                "max_cpu is '" + std::string(maxCpu) + "', but must name a CPU target such as 'cpu:x86-64-v3'");
  std::string obstacles;
  for (size_t number = 0; const format::Library *library : *artifact.model().libraries()) {
    const std::string obstacle = obstacleTo(*library, cap);
    if (obstacle.empty())
      return number;
    obstacles += (number++ == 0 ? "" : ", or ") + obstacle;
  }
  if (obstacles.empty())
    return 0;
  throw format::ArtifactError(artifact.name() + " needs " + obstacles + "; compile the model for another --target");
}

/// The loader takes two libraries with one path to be the same, and descriptor numbers are reused. So the path also
/// spells out, in steps that lead nowhere, the bits of the inode number, which no other loaded library has.
std::string uniquePath(int descriptor, ino_t inode) {
  // A debugger opens this path too, and would take "self" to mean itself.
  std::string path = std::filesystem::canonical("/proc/self/fd").string() + "/";
  for (; inode != 0; inode >>= 1)
    path += (inode & 1) != 0 ? "./" : "/";
  return path + std::to_string(descriptor);
}

void *openFromMemory(std::span<const std::byte> code, const std::string &name) {
  const auto fail = [&](const std::string &cause) {
    throw format::ArtifactError("cannot load the code in " + name + ": " + cause);
  };
  const Descriptor file(memfd_create("pliant-kernels", MFD_CLOEXEC));
  struct stat status{};
  if (file.number < 0 || write(file.number, code.data(), code.size()) != std::ssize(code) ||
      fstat(file.number, &status) != 0)
    fail(std::generic_category().message(errno));
  const std::string path = uniquePath(file.number, status.st_ino);
  void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    const std::string cause = dlerror();
    fail(cause.starts_with(path + ": ") ? cause.substr(path.size() + 2) : cause);
  }
  return handle;
}

} // namespace

KernelLibrary::KernelLibrary(const Artifact &artifact, const char *maxCpu)
    : chosen(chooseLibrary(artifact, maxCpu ? maxCpu : "cpu")) {
  if (artifact.model().libraries()->size() == 0)
    return;
  const format::Library *library = artifact.model().libraries()->Get(chosen);
  targetName = library->target()->c_str();
  if (library->entries()->size() == 0)
    return;
  handle.reset(openFromMemory(artifact.bytes(*library->code()), artifact.name()));
  for (const flatbuffers::String *entry : *library->entries()) {
    void *address = dlsym(handle.get(), entry->c_str());
    if (!address)
      artifact.failDamaged("its code lacks the kernel '" + entry->str() + "'");
    addresses.push_back(address);
  }
}

void KernelLibrary::Close::operator()(void *handle) const { dlclose(handle); }

} // namespace pliant::runtime
