// Holds the provider's own declarations against ONNX Runtime's headers. It passes by compiling.
#include "provider/Abi.h"

#include <onnxruntime_c_api.h>

#include <type_traits>

namespace ours = pliant::ort;

static_assert(ORT_API_VERSION >= ours::kVersion);

namespace {

/// Without `noexcept`.
template <typename Result, typename... Parameters>
auto plain(Result (*function)(Parameters...)) -> Result (*)(Parameters...);

/// The two sides' structs and enums are different types, so their functions are compared by the parameters' sizes.
template <typename A, typename B, typename... As, typename... Bs>
constexpr bool areAlike(A (*)(As...), B (*)(Bs...)) {
  return std::is_void_v<A> == std::is_void_v<B> && ((sizeof(As) == sizeof(Bs)) && ...);
}

} // namespace

#define ENTRY(Table, position, name, Result, ...)                                                                      \
  static_assert(offsetof(Table, name) == (position) * sizeof(void *));                                                 \
  static_assert(std::is_same_v<decltype(plain(Table::name)), Result (*)(__VA_ARGS__)>);
#include "provider/Entries.def"

#define FIELD(Struct, name) static_assert(offsetof(Struct, name) == offsetof(ours::Struct, name))
#define FUNCTION(Struct, name)                                                                                         \
  FIELD(Struct, name);                                                                                                 \
  static_assert(areAlike(decltype(Struct::name)(), decltype(ours::Struct::name)()))
FUNCTION(OrtApiBase, GetApi);
FUNCTION(OrtApiBase, GetVersionString);
FIELD(OrtNodeFusionOptions, drop_constant_initializers);
FUNCTION(OrtNodeComputeInfo, CreateState);
FUNCTION(OrtNodeComputeInfo, Compute);
FUNCTION(OrtNodeComputeInfo, ReleaseState);
FUNCTION(OrtEp, GetName);
FUNCTION(OrtEp, GetCapability);
FUNCTION(OrtEp, Compile);
FUNCTION(OrtEp, ReleaseNodeComputeInfos);
FUNCTION(OrtEp, OnRunStart);
FUNCTION(OrtEp, OnRunEnd);
FUNCTION(OrtEpFactory, GetName);
FUNCTION(OrtEpFactory, GetVendor);
FUNCTION(OrtEpFactory, GetSupportedDevices);
FUNCTION(OrtEpFactory, CreateEp);
FUNCTION(OrtEpFactory, ReleaseEp);
FUNCTION(OrtEpFactory, GetVendorId);
FUNCTION(OrtEpFactory, GetVersion);
FUNCTION(OrtEpFactory, CreateDataTransfer);
FUNCTION(OrtEpFactory, IsStreamAware);
static_assert(sizeof(OrtEp) <= sizeof(ours::OrtEp) && sizeof(OrtEpFactory) <= sizeof(ours::OrtEpFactory));

#define VALUE(own, theirs) static_assert(static_cast<int>(ours::own) == (theirs) && sizeof(ours::own) == sizeof(theirs))
VALUE(ONNXTensorElementDataType::Undefined, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED);
VALUE(ONNXTensorElementDataType::Float, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
VALUE(ONNXTensorElementDataType::Int64, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
VALUE(ONNXTensorElementDataType::String, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
VALUE(ONNXTensorElementDataType::Complex64, ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64);
VALUE(ONNXTensorElementDataType::Complex128, ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128);
VALUE(ONNXTensorElementDataType::UInt4, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4);
VALUE(ONNXTensorElementDataType::Int4, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4);
VALUE(ONNXType::Tensor, ONNX_TYPE_TENSOR);
VALUE(OrtAllocatorType::Device, OrtDeviceAllocator);
VALUE(OrtErrorCode::Fail, ORT_FAIL);
VALUE(OrtErrorCode::InvalidArgument, ORT_INVALID_ARGUMENT);
VALUE(OrtErrorCode::InvalidGraph, ORT_INVALID_GRAPH);
VALUE(OrtHardwareDeviceType::Cpu, OrtHardwareDeviceType_CPU);
VALUE(OrtLoggingLevel::Info, ORT_LOGGING_LEVEL_INFO);
VALUE(OrtLoggingLevel::Warning, ORT_LOGGING_LEVEL_WARNING);
VALUE(OrtMemType::Default, OrtMemTypeDefault);
VALUE(OrtOpAttrType::Int, ORT_OP_ATTR_INT);
VALUE(OrtOpAttrType::Ints, ORT_OP_ATTR_INTS);
VALUE(OrtOpAttrType::Float, ORT_OP_ATTR_FLOAT);
VALUE(OrtOpAttrType::Floats, ORT_OP_ATTR_FLOATS);
VALUE(OrtOpAttrType::String, ORT_OP_ATTR_STRING);
VALUE(OrtOpAttrType::Strings, ORT_OP_ATTR_STRINGS);
VALUE(OrtOpAttrType::Tensor, ORT_OP_ATTR_TENSOR);
