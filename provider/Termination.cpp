#include "provider/Termination.h"

#include "provider/Ort.h"

#include <algorithm>
#include <cstring>

namespace pliant::provider {
namespace {

using namespace ort;

constexpr size_t kSearchedBytes = 48;

thread_local const char *flagOfThisRun = nullptr;

/// The API sets the flag but cannot read it, and its place depends on the C++ library that ONNX Runtime was built with.
/// So it is found as the byte that setting it changes. It follows two ints and a string, and a hash map follows it.
size_t findFlag() {
  std::array<char, kSearchedBytes> before{}, after{};
  const Owned<OrtRunOptions, ReleaseRunOptions> options(ask<OrtRunOptions *>(CreateRunOptions));
  std::memcpy(before.data(), options.get(), before.size());
  check(RunOptionsSetTerminate(options.get()));
  std::memcpy(after.data(), options.get(), after.size());
  return std::ranges::mismatch(before, after).in1 - before.begin();
}

} // namespace

void noteRunOptions(const OrtRunOptions *options) {
  static const size_t offset = findFlag();
  flagOfThisRun = options && offset < kSearchedBytes ? reinterpret_cast<const char *>(options) + offset : nullptr;
}

void *terminationFlag() { return const_cast<char *>(flagOfThisRun); }

int isTerminated(void *flag) { return __atomic_load_n(static_cast<const char *>(flag), __ATOMIC_RELAXED); }

} // namespace pliant::provider
