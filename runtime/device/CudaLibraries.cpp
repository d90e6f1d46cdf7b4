// The few declarations that these need are here, so that building needs neither library. Handles are pointers, and
// statuses and enums are ints.
#include "runtime/device/CudaLibraries.h"

#include "runtime/core/Error.h"
#include "runtime/device/CudaVersions.h"
#include "runtime/format/KernelAbi.h"
#include "runtime/format/SharedLibrary.h"

#include <array>
#include <numeric>

namespace pliant::runtime {
namespace {

#define PLIANT_FIND(name, ...) int (*name)(__VA_ARGS__) = library.get<int(__VA_ARGS__)>(#name)

struct CublasLt {
  static constexpr const char *kName = "cuBLASLt";
  static constexpr int kFloat32 = 0, kCompute32F = 68, kCompute32FFastTf32 = 77, kBatchCount = 5, kBatchStride = 6,
                       kMostWorkspace = 1, kFirstAlignment = 5;
  struct Heuristic {
    std::array<uint64_t, 8> algorithm;
    size_t workspace;
    int state;
    float waves;
    std::array<int, 4> reserved;
  };

  int driverVersion;
  format::SharedLibrary library{majorOf(driverVersion) < 13
                                    ? std::vector<std::string>{"libcublasLt.so.12"}
                                    : std::vector<std::string>{"libcublasLt.so.13", "libcublasLt.so.12"}};
  PLIANT_FIND(cublasLtCreate, void **);
  PLIANT_FIND(cublasLtDestroy, void *);
  PLIANT_FIND(cublasLtMatmulDescCreate, void **, int, int);
  PLIANT_FIND(cublasLtMatmulDescDestroy, void *);
  PLIANT_FIND(cublasLtMatrixLayoutCreate, void **, int, uint64_t, uint64_t, int64_t);
  PLIANT_FIND(cublasLtMatrixLayoutDestroy, void *);
  PLIANT_FIND(cublasLtMatrixLayoutSetAttribute, void *, int, const void *, size_t);
  PLIANT_FIND(cublasLtMatmulPreferenceCreate, void **);
  PLIANT_FIND(cublasLtMatmulPreferenceDestroy, void *);
  PLIANT_FIND(cublasLtMatmulPreferenceSetAttribute, void *, int, const void *, size_t);
  PLIANT_FIND(cublasLtMatmulAlgoGetHeuristic, void *, void *, void *, void *, void *, void *, void *, int, Heuristic *,
              int *);
  PLIANT_FIND(cublasLtMatmul, void *, void *, const float *, const void *, void *, const void *, void *, const float *,
              const void *, void *, void *, void *, const void *, void *, size_t, void *);
};

struct Cudnn {
  static constexpr const char *kName = "cuDNN";
  static constexpr int kFloat32 = 0, kChannelLast = 1, kCrossCorrelation = 1, kDefaultMath = 0, kFmaMath = 3,
                       kDeterministic = 1, kAlgorithms = 8;
  /// The algorithms from this one on, by FFT and by Winograd's method, spread a NaN and leave noise where 0 is due.
  static constexpr int kFirstTransform = 4;
  struct Performance {
    int algorithm, status;
    float time;
    size_t memory;
    int determinism, mathType;
    std::array<int, 3> reserved;
  };

  int driverVersion;
  format::SharedLibrary library{{"libcudnn.so.9"}};
  /// Its builds for CUDA 12 and 13 have one name.
  int builtFor = static_cast<int>(library.get<size_t()>("cudnnGetCudartVersion")());
  PLIANT_FIND(cudnnCreate, void **);
  PLIANT_FIND(cudnnDestroy, void *);
  PLIANT_FIND(cudnnSetStream, void *, void *);
  PLIANT_FIND(cudnnCreateTensorDescriptor, void **);
  PLIANT_FIND(cudnnDestroyTensorDescriptor, void *);
  PLIANT_FIND(cudnnSetTensor4dDescriptor, void *, int, int, int, int, int, int);
  PLIANT_FIND(cudnnCreateFilterDescriptor, void **);
  PLIANT_FIND(cudnnDestroyFilterDescriptor, void *);
  PLIANT_FIND(cudnnSetFilter4dDescriptor, void *, int, int, int, int, int, int);
  PLIANT_FIND(cudnnCreateConvolutionDescriptor, void **);
  PLIANT_FIND(cudnnDestroyConvolutionDescriptor, void *);
  PLIANT_FIND(cudnnSetConvolution2dDescriptor, void *, int, int, int, int, int, int, int, int);
  PLIANT_FIND(cudnnSetConvolutionGroupCount, void *, int);
  PLIANT_FIND(cudnnSetConvolutionMathType, void *, int);
  PLIANT_FIND(cudnnGetConvolutionForwardAlgorithm_v7, void *, void *, void *, void *, void *, int, int *,
              Performance *);
  PLIANT_FIND(cudnnGetConvolutionForwardWorkspaceSize, void *, void *, void *, void *, void *, int, size_t *);
  PLIANT_FIND(cudnnConvolutionForward, void *, const float *, void *, const void *, void *, const void *, void *, int,
              void *, size_t, const float *, void *, void *);
};

#undef PLIANT_FIND

constexpr float kOne = 1, kZero = 0;

template <typename Library>
const Library &open(int driverVersion) try {
  static const Library library{driverVersion};
  return library;
} catch (const format::LibraryError &error) {
  throw Error(PLIANT_ERROR_ARTIFACT, std::string("this model needs ") + Library::kName +
                                         ", which is not installed for CUDA " + std::to_string(majorOf(driverVersion)) +
                                         " or earlier: " + error.what());
}

using Handle = std::shared_ptr<void>;

/// What the two have in common. `Plan` holds the descriptors and the algorithm for one set of sizes.
template <typename Library, typename Plan>
class Planned : public Routine {
public:
  Planned(Stream &stream, int driverVersion) : api(open<Library>(driverVersion)), stream(stream) {}

  std::optional<size_t> workspaceFor(std::span<const int64_t> sizes) final {
    const std::optional<Plan> &found = planFor(sizes);
    return found ? std::optional(found->workspaceBytes) : std::nullopt;
  }

  void run(std::span<void *const> buffers, std::span<const int64_t> sizes, void *workspace) final {
    execute(planFor(sizes).value(), buffers[0], buffers[1], buffers[2], workspace);
  }

protected:
  virtual std::optional<Plan> plan(std::span<const int64_t> sizes) = 0;
  virtual void execute(const Plan &plan, const void *left, const void *right, void *result, void *workspace) = 0;

  static void check(int status) {
    if (status != 0)
      throw Error(PLIANT_ERROR_ARTIFACT, Library::kName + (" failed with status " + std::to_string(status)));
  }

  static Handle make(auto create, auto destroy, auto... arguments) {
    void *made = nullptr;
    check(create(&made, arguments...));
    return {made, destroy};
  }

  const Library &api;
  Stream &stream;

private:
  const std::optional<Plan> &planFor(std::span<const int64_t> sizes) {
    constexpr size_t kMostPlans = 1024;
    key.assign(sizes.begin(), sizes.end());
    if (const auto found = plans.find(key); found != plans.end())
      return found->second;
    if (plans.size() == kMostPlans)
      plans.clear();
    return plans.emplace(key, plan(sizes)).first->second;
  }

  std::vector<int64_t> key;
  std::map<std::vector<int64_t>, std::optional<Plan>> plans;
};

struct MatmulPlan {
  Handle left, right, result, operation;
  CublasLt::Heuristic choice;
  size_t workspaceBytes;
};

/// cuBLAS is column-major, so it is asked for the transposed result: the right operand times the left.
class Matmul : public Planned<CublasLt, MatmulPlan> {
public:
  using Planned::Planned;

private:
  std::optional<MatmulPlan> plan(std::span<const int64_t> sizes) override {
    constexpr size_t kWorkspaceBytes = 32 << 20; // What NVIDIA recommends on Hopper.
    const auto batch = static_cast<int32_t>(sizes[0]);
    const int64_t rows = sizes[1], columns = sizes[2], depth = sizes[3];
    uint32_t alignment = format::kDeviceAlignment;
    const auto layout = [&](int64_t height, int64_t width) {
      Handle made = make(api.cublasLtMatrixLayoutCreate, api.cublasLtMatrixLayoutDestroy, CublasLt::kFloat32, width,
                         height, width);
      const int64_t stride = height * width;
      check(api.cublasLtMatrixLayoutSetAttribute(made.get(), CublasLt::kBatchCount, &batch, sizeof batch));
      check(api.cublasLtMatrixLayoutSetAttribute(made.get(), CublasLt::kBatchStride, &stride, sizeof stride));
      alignment = std::gcd<int64_t>(alignment, width * sizeof(float));
      return made;
    };
    MatmulPlan made{layout(rows, depth), layout(depth, columns), layout(rows, columns),
                    make(api.cublasLtMatmulDescCreate, api.cublasLtMatmulDescDestroy,
                         sizes.size() > 4 ? CublasLt::kCompute32FFastTf32 : CublasLt::kCompute32F, CublasLt::kFloat32)};
    const Handle wishes = make(api.cublasLtMatmulPreferenceCreate, api.cublasLtMatmulPreferenceDestroy);
    check(api.cublasLtMatmulPreferenceSetAttribute(wishes.get(), CublasLt::kMostWorkspace, &kWorkspaceBytes,
                                                   sizeof kWorkspaceBytes));
    for (int matrix = 0; matrix < 4; ++matrix)
      check(api.cublasLtMatmulPreferenceSetAttribute(wishes.get(), CublasLt::kFirstAlignment + matrix, &alignment,
                                                     sizeof alignment));
    int found = 0;
    const int status =
        api.cublasLtMatmulAlgoGetHeuristic(handle.get(), made.operation.get(), made.right.get(), made.left.get(),
                                           made.result.get(), made.result.get(), wishes.get(), 1, &made.choice, &found);
    if (status != 0 || found == 0)
      return std::nullopt;
    made.workspaceBytes = made.choice.workspace;
    return made;
  }

  void execute(const MatmulPlan &plan, const void *left, const void *right, void *result, void *workspace) override {
    check(api.cublasLtMatmul(handle.get(), plan.operation.get(), &kOne, right, plan.right.get(), left, plan.left.get(),
                             &kZero, result, plan.result.get(), result, plan.result.get(), &plan.choice.algorithm,
                             workspace, plan.workspaceBytes, stream.handle()));
  }

  Handle handle = make(api.cublasLtCreate, api.cublasLtDestroy);
};

struct ConvolutionPlan {
  Handle input, filter, result, operation;
  int algorithm;
  size_t workspaceBytes;
};

class Convolution : public Planned<Cudnn, ConvolutionPlan> {
public:
  Convolution(Stream &stream, int driverVersion) : Planned(stream, driverVersion) {
    check(api.cudnnSetStream(handle.get(), stream.handle()));
  }

private:
  std::optional<ConvolutionPlan> plan(std::span<const int64_t> sizes) override {
    constexpr size_t kMostWorkspace = 1 << 30;
    enum { Input, Output, Taps, Padding, Stride, Dilation, Fields };
    const std::vector<int> all(sizes.begin(), sizes.end());
    const int images = all[0], inputs = all[1], outputs = all[2], groups = all[3], *y = &all[4], *x = y + Fields;
    const auto tensor = [&](int channels, int field) {
      Handle made = make(api.cudnnCreateTensorDescriptor, api.cudnnDestroyTensorDescriptor);
      check(api.cudnnSetTensor4dDescriptor(made.get(), Cudnn::kChannelLast, Cudnn::kFloat32, images, channels, y[field],
                                           x[field]));
      return made;
    };
    ConvolutionPlan made{tensor(inputs, Input), make(api.cudnnCreateFilterDescriptor, api.cudnnDestroyFilterDescriptor),
                         tensor(outputs, Output),
                         make(api.cudnnCreateConvolutionDescriptor, api.cudnnDestroyConvolutionDescriptor)};
    void *operation = made.operation.get();
    check(api.cudnnSetFilter4dDescriptor(made.filter.get(), Cudnn::kFloat32, Cudnn::kChannelLast, outputs,
                                         inputs / std::max(groups, 1), y[Taps], x[Taps]));
    check(api.cudnnSetConvolution2dDescriptor(operation, y[Padding], x[Padding], y[Stride], x[Stride], y[Dilation],
                                              x[Dilation], Cudnn::kCrossCorrelation, Cudnn::kFloat32));
    check(api.cudnnSetConvolutionGroupCount(operation, groups));
    check(api.cudnnSetConvolutionMathType(operation,
                                          all.size() > 4 + 2 * Fields ? Cudnn::kDefaultMath : Cudnn::kFmaMath));

    std::array<Cudnn::Performance, Cudnn::kAlgorithms> ranked = {};
    int found = 0;
    if (api.cudnnGetConvolutionForwardAlgorithm_v7(handle.get(), made.input.get(), made.filter.get(), operation,
                                                   made.result.get(), ranked.size(), &found, ranked.data()) != 0)
      return std::nullopt;
    for (const Cudnn::Performance &each : std::span(ranked).first(found)) {
      // The ranking's own figure may be for another math type.
      made.algorithm = each.algorithm;
      if (each.status == 0 && each.algorithm < Cudnn::kFirstTransform && each.determinism == Cudnn::kDeterministic &&
          api.cudnnGetConvolutionForwardWorkspaceSize(handle.get(), made.input.get(), made.filter.get(), operation,
                                                      made.result.get(), each.algorithm, &made.workspaceBytes) == 0 &&
          made.workspaceBytes <= kMostWorkspace)
        return made;
    }
    return std::nullopt;
  }

  void execute(const ConvolutionPlan &plan, const void *left, const void *right, void *result,
               void *workspace) override {
    check(api.cudnnConvolutionForward(handle.get(), &kOne, plan.input.get(), left, plan.filter.get(), right,
                                      plan.operation.get(), plan.algorithm, workspace, plan.workspaceBytes, &kZero,
                                      plan.result.get(), result));
  }

  Handle handle = make(api.cudnnCreate, api.cudnnDestroy);
};

} // namespace

void openLibraryFor(format::Routine routine, int driverVersion) {
  if (routine == format::Routine::Matmul)
    open<CublasLt>(driverVersion);
  else
    requireDriver(driverVersion, open<Cudnn>(driverVersion).builtFor, "the cuDNN that is installed",
                  "install the cuDNN");
}

std::unique_ptr<Routine> createRoutine(format::Routine routine, Stream &stream, int driverVersion) {
  if (routine == format::Routine::Matmul)
    return std::make_unique<Matmul>(stream, driverVersion);
  return std::make_unique<Convolution>(stream, driverVersion);
}

} // namespace pliant::runtime
