// CUDA's driver API, on the first device and in its primary context, which other libraries in the process share.
// It is declared here so that building needs no toolkit. Handles and addresses are pointers, and statuses ints.
#include "runtime/core/Error.h"
#include "runtime/device/CudaLibraries.h"
#include "runtime/device/CudaVersions.h"
#include "runtime/format/SharedLibrary.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>

namespace pliant::runtime {
namespace {

constexpr int kOutOfMemory = 2, kNotInitialized = 3, kUnsupportedPtx = 222;
constexpr int kMultiprocessorsAttribute = 16, kMajorAttribute = 75, kMinorAttribute = 76;

struct Api {
  format::SharedLibrary library{{"libcuda.so.1"}};
#define PLIANT_FIND(name, suffix, ...) int (*name)(__VA_ARGS__) = library.get<int(__VA_ARGS__)>(#name suffix)
  PLIANT_FIND(cuInit, "", unsigned);
  PLIANT_FIND(cuDriverGetVersion, "", int *);
  PLIANT_FIND(cuCtxSynchronize, "", void);
  PLIANT_FIND(cuGetErrorString, "", int, const char **);
  PLIANT_FIND(cuDeviceGet, "", int *, int);
  PLIANT_FIND(cuDeviceGetName, "", char *, int, int);
  PLIANT_FIND(cuDeviceGetAttribute, "", int *, int, int);
  PLIANT_FIND(cuDevicePrimaryCtxRetain, "", void **, int);
  PLIANT_FIND(cuCtxPushCurrent, "_v2", void *);
  PLIANT_FIND(cuCtxPopCurrent, "_v2", void **);
  PLIANT_FIND(cuMemAlloc, "_v2", void **, size_t);
  PLIANT_FIND(cuMemFree, "_v2", void *);
  PLIANT_FIND(cuMemAllocHost, "_v2", void **, size_t);
  PLIANT_FIND(cuMemFreeHost, "", void *);
  PLIANT_FIND(cuMemcpyHtoDAsync, "_v2", void *, const void *, size_t, void *);
  PLIANT_FIND(cuMemcpyDtoHAsync, "_v2", void *, const void *, size_t, void *);
  PLIANT_FIND(cuMemcpyDtoDAsync, "_v2", void *, const void *, size_t, void *);
  PLIANT_FIND(cuStreamCreate, "", void **, unsigned);
  PLIANT_FIND(cuStreamDestroy, "_v2", void *);
  PLIANT_FIND(cuStreamSynchronize, "", void *);
  PLIANT_FIND(cuModuleLoadData, "", void **, const void *);
  PLIANT_FIND(cuModuleUnload, "", void *);
  PLIANT_FIND(cuModuleGetFunction, "", void **, void *, const char *);
  PLIANT_FIND(cuLaunchKernel, "", void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
              void **, void **);
#undef PLIANT_FIND

  void check(int status, const char *action) const {
    if (status == 0)
      return;
    const char *cause = nullptr;
    cuGetErrorString(status, &cause);
    throw Error(status == kOutOfMemory ? PLIANT_ERROR_LIMIT : PLIANT_ERROR_ARTIFACT,
                std::string("CUDA cannot ") + action + ": " + (cause ? cause : "error " + std::to_string(status)));
  }
};

class Cuda : public Device {
public:
  Cuda() {
    api.cuDriverGetVersion(&driverVersion);
    requireDriver(driverVersion, kOldestCuda, "Pliant");
    const int status = api.cuInit(0);
    api.check(status, status == kNotInitialized
                          ? "start, which it never can in the child of a fork whose parent has used it"
                          : "find a GPU for this model");
    api.check(api.cuDeviceGet(&id, 0), "find a GPU for this model");
    api.check(api.cuDevicePrimaryCtxRetain(&context, id), "open its GPU");
    api.cuDeviceGetAttribute(&multiprocessors, kMultiprocessorsAttribute, id);
  }

  int64_t groupsAtOnce() const override { return std::max(multiprocessors, 1) * kGroupsInMultiprocessor; }

  /// A failure shows in the next call, which is checked.
  std::shared_ptr<void> enter() override {
    api.cuCtxPushCurrent(context);
    return {context, [this](void *left) { api.cuCtxPopCurrent(&left); }};
  }

  std::string name() const override {
    std::array<char, 256> model = {};
    int major = 0, minor = 0;
    api.cuDeviceGetName(model.data(), model.size() - 1, id);
    api.cuDeviceGetAttribute(&major, kMajorAttribute, id);
    api.cuDeviceGetAttribute(&minor, kMinorAttribute, id);
    return model.data() + (" (" + std::to_string(major)) + "." + std::to_string(minor) + ")";
  }

  std::unique_ptr<Stream> createStream() override;

  std::shared_ptr<void> load(const format::DeviceModule &stored, std::span<const std::byte> binary,
                             const char *text) override {
    const auto version = static_cast<int>(stored.cuda_version());
    requireDriver(driverVersion, version, "this model's kernels", "compile them with the NVRTC");
    const auto current = enter();
    void *module = nullptr;
    if (binary.empty() || api.cuModuleLoadData(&module, binary.data()) != 0) {
      const int status = api.cuModuleLoadData(&module, text);
      const std::string cause = status == kUnsupportedPtx
                                    ? "whose driver, for CUDA " + versionText(driverVersion) +
                                          ", is older than the NVRTC that compiled them; update the driver, or compile "
                                          "with this GPU as the --target and an NVRTC of the driver's version"
                                    : "which may be older than their --target";
      api.check(status, ("load this model's kernels on " + name() + ", " + cause).c_str());
    }
    return {module, [this](void *each) {
              if (!isUsable())
                return;
              const auto again = enter();
              api.cuModuleUnload(each);
            }};
  }

  void prepare(format::Routine routine) override { openLibraryFor(routine, driverVersion); }

  const Api api;
  int driverVersion = 0;

private:
  void finishAll() override {
    const auto current = enter();
    api.check(api.cuCtxSynchronize(), "finish its work");
  }

  std::byte *allocate(size_t bytes) override {
    const auto current = enter();
    void *memory = nullptr;
    if (const int status = api.cuMemAlloc(&memory, bytes); status != kOutOfMemory)
      api.check(status, "allocate memory");
    return static_cast<std::byte *>(memory);
  }

  void release(std::byte *memory) noexcept override {
    const auto current = enter();
    api.cuMemFree(memory);
  }

  int id = 0, multiprocessors = 0;
  void *context = nullptr;
};

/// It waits for the legacy default stream, on which callers make their inputs.
class CudaStream : public Stream {
public:
  explicit CudaStream(Cuda &device) : device(device), api(device.api) {
    api.check(api.cuStreamCreate(&stream, 0), "make a stream");
  }

  ~CudaStream() override {
    if (!device.isUsable()) {
      for (auto &routine : routines)
        std::ignore = routine.release();
      return;
    }
    const auto current = device.enter();
    routines = {};
    api.cuStreamDestroy(stream);
    if (staging)
      api.cuMemFreeHost(staging);
  }

  /// The GPU takes one piece while the next is staged.
  void upload(void *target, const void *source, size_t bytes) override {
    for (size_t done = 0; done < bytes; done += kPieceBytes) {
      const size_t piece = std::min(bytes - done, kPieceBytes);
      void *pinned = std::memcpy(stage(piece), static_cast<const std::byte *>(source) + done, piece);
      api.check(api.cuMemcpyHtoDAsync(static_cast<std::byte *>(target) + done, pinned, piece, stream),
                "copy to its GPU");
    }
  }

  void download(void *target, const void *source, size_t bytes) override {
    for (size_t done = 0; done < bytes; done += kStagingBytes) {
      const size_t piece = std::min(bytes - done, kStagingBytes);
      void *pinned = stage(piece);
      api.check(api.cuMemcpyDtoHAsync(pinned, static_cast<const std::byte *>(source) + done, piece, stream),
                "copy from its GPU");
      finish();
      std::memcpy(static_cast<std::byte *>(target) + done, pinned, piece);
    }
  }

  void copy(void *target, const void *source, size_t bytes) override {
    api.check(api.cuMemcpyDtoDAsync(target, source, bytes, stream), "copy on its GPU");
  }

  void launch(const DeviceLaunch &launch) override {
    if (const format::Routine kind = launch.kernel.routine(); kind != format::Routine::Generated)
      return routineOf(kind).run(launch.buffers, launch.sizes, launch.scratch);
    void *&function = functions[launch.number];
    if (!function)
      api.check(api.cuModuleGetFunction(&function, launch.module, launch.kernel.name()->c_str()), "find a kernel");
    int64_t phase = 0;
    arguments.clear();
    const auto pass = [&](const auto &value) {
      arguments.push_back(const_cast<void *>(static_cast<const void *>(&value)));
    };
    std::ranges::for_each(launch.buffers, pass);
    pass(launch.scratch);
    pass(launch.status);
    pass(launch.number);
    pass(phase);
    std::ranges::for_each(launch.sizes, pass);
    for (; phase < launch.kernel.phases(); ++phase)
      api.check(api.cuLaunchKernel(function, launch.groups, 1, 1, launch.kernel.threads(), 1, 1, 0, stream,
                                   arguments.data(), nullptr),
                "launch a kernel");
  }

  std::optional<size_t> scratchFor(format::Routine kind, std::span<const int64_t> sizes) override {
    return routineOf(kind).workspaceFor(sizes);
  }

  void finish() override {
    staged = 0;
    api.check(api.cuStreamSynchronize(stream), "finish its work");
  }

  void *handle() const override { return stream; }

private:
  static constexpr size_t kStagingBytes = 8 << 20, kPieceBytes = 1 << 20;

  Routine &routineOf(format::Routine kind) {
    std::unique_ptr<Routine> &routine = routines[kind == format::Routine::Matmul];
    if (!routine)
      routine = createRoutine(kind, *this, device.driverVersion);
    return *routine;
  }

  /// Pinned memory that no copy under way is using.
  void *stage(size_t bytes) {
    if (!staging)
      api.check(api.cuMemAllocHost(&staging, kStagingBytes), "pin memory");
    if (staged + bytes > kStagingBytes)
      finish();
    return static_cast<std::byte *>(staging) + std::exchange(staged, (staged + bytes + 255) / 256 * 256);
  }

  Cuda &device;
  const Api &api;
  void *stream = nullptr, *staging = nullptr;
  size_t staged = 0;
  std::unordered_map<int64_t, void *> functions;
  std::vector<void *> arguments;
  std::array<std::unique_ptr<Routine>, 2> routines;
};

std::unique_ptr<Stream> Cuda::createStream() { return std::make_unique<CudaStream>(*this); }

} // namespace

std::unique_ptr<Device> openCuda() { return std::make_unique<Cuda>(); }

} // namespace pliant::runtime
