// The types that ONNX Runtime and a plug-in provider share. Its Python package has the library but not the headers, so
// what the provider needs is declared here. tests/provider/CheckAbi.cpp holds it against those headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

struct OrtApi;
struct OrtEpApi;
struct OrtEpDevice;
struct OrtEpGraphSupportInfo;
struct OrtGraph;
struct OrtHardwareDevice;
struct OrtKernelContext;
struct OrtKeyValuePairs;
struct OrtLogger;
struct OrtMemoryInfo;
struct OrtModelEditorApi;
struct OrtNode;
struct OrtNodeComputeContext;
struct OrtOpAttr;
struct OrtRunOptions;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtTypeInfo;
struct OrtValue;
struct OrtValueInfo;

namespace pliant::ort {

/// Of the API, which is the minor number of the oldest release that serves it.
inline constexpr uint32_t kVersion = 24;

// NOLINTBEGIN(performance-enum-size): C's enums are ints.
enum class ONNXTensorElementDataType : int {
  Undefined = 0,
  Float = 1,
  Int64 = 7,
  String = 8,
  Complex64 = 14,
  Complex128 = 15,
  UInt4 = 21,
  Int4 = 22
};
enum class ONNXType : int { Tensor = 1 };
enum class OrtAllocatorType : int { Device = 0 };
enum class OrtErrorCode : int { Fail = 1, InvalidArgument = 2, InvalidGraph = 10 };
enum class OrtHardwareDeviceType : int { Cpu = 0 };
enum class OrtLoggingLevel : int { Info = 1, Warning = 2 };
enum class OrtMemType : int { Default = 0 };
enum class OrtOpAttrType : int { Int = 1, Ints, Float, Floats, String, Strings, Graph, Tensor };
// NOLINTEND(performance-enum-size)

/// The optional functions of a struct that come after the last that the provider has. They stay null.
using Unused = std::array<void *, 32>;

// NOLINTBEGIN(readability-identifier-naming): the fields have ONNX Runtime's names.
struct OrtApiBase {
  const OrtApi *(*GetApi)(uint32_t version);
  const char *(*GetVersionString)();
};

struct OrtNodeFusionOptions {
  uint32_t ort_version_supported = kVersion;
  bool drop_constant_initializers = false;
};

struct OrtNodeComputeInfo {
  uint32_t ort_version_supported = kVersion;
  OrtStatus *(*CreateState)(OrtNodeComputeInfo *, OrtNodeComputeContext *, void **state) = nullptr;
  OrtStatus *(*Compute)(OrtNodeComputeInfo *, void *state, OrtKernelContext *) = nullptr;
  void (*ReleaseState)(OrtNodeComputeInfo *, void *state) = nullptr;
};

struct OrtEp {
  uint32_t ort_version_supported = kVersion;
  const char *(*GetName)(const OrtEp *) = nullptr;
  OrtStatus *(*GetCapability)(OrtEp *, const OrtGraph *, OrtEpGraphSupportInfo *) = nullptr;
  OrtStatus *(*Compile)(OrtEp *, const OrtGraph **, const OrtNode **fused, size_t count, OrtNodeComputeInfo **,
                        OrtNode **contexts) = nullptr;
  void (*ReleaseNodeComputeInfos)(OrtEp *, OrtNodeComputeInfo **, size_t count) = nullptr;
  std::array<void *, 3> layoutsAndDynamicOptions = {};
  OrtStatus *(*OnRunStart)(OrtEp *, const OrtRunOptions *) = nullptr;
  OrtStatus *(*OnRunEnd)(OrtEp *, const OrtRunOptions *, bool synchronises) = nullptr;
  Unused rest = {};
};

struct OrtEpFactory {
  uint32_t ort_version_supported = kVersion;
  const char *(*GetName)(const OrtEpFactory *) = nullptr;
  const char *(*GetVendor)(const OrtEpFactory *) = nullptr;
  OrtStatus *(*GetSupportedDevices)(OrtEpFactory *, const OrtHardwareDevice *const *, size_t count, OrtEpDevice **,
                                    size_t most, size_t *made) = nullptr;
  OrtStatus *(*CreateEp)(OrtEpFactory *, const OrtHardwareDevice *const *, const OrtKeyValuePairs *const *,
                         size_t count, const OrtSessionOptions *, const OrtLogger *, OrtEp **) = nullptr;
  void (*ReleaseEp)(OrtEpFactory *, OrtEp *) = nullptr;
  uint32_t (*GetVendorId)(const OrtEpFactory *) = nullptr;
  const char *(*GetVersion)(const OrtEpFactory *) = nullptr;
  std::array<void *, 3> compatibilityAndAllocators = {};
  OrtStatus *(*CreateDataTransfer)(OrtEpFactory *, void **transfer) = nullptr;
  bool (*IsStreamAware)(const OrtEpFactory *) = nullptr;
  Unused rest = {};
};
// NOLINTEND(readability-identifier-naming)

} // namespace pliant::ort
