#include "provider/Ort.h"

#include "runtime/core/Error.h"

namespace pliant::ort {

void check(OrtStatus *status) {
  if (const Owned<OrtStatus, ReleaseStatus> owned{status})
    throw Failure(GetErrorMessage(status));
}

bool succeeds(OrtStatus *status) { return !Owned<OrtStatus, ReleaseStatus>(status); }

// ORT_EP_FAIL is never the code, as it makes Python's session drop its providers and try again.
OrtStatus *currentStatus() noexcept try { throw; } catch (const Failure &failure) {
  return CreateStatus(failure.code, failure.what());
} catch (const runtime::Error &error) {
  return CreateStatus(error.status == PLIANT_ERROR_INPUT ? OrtErrorCode::InvalidArgument : OrtErrorCode::Fail,
                      error.what());
} catch (const std::exception &error) {
  return CreateStatus(OrtErrorCode::Fail, error.what());
}

TensorView::TensorView(const OrtValue *value) {
  const int64_t *sizes = nullptr;
  const auto rank = ask<size_t>(GetTensorElementTypeAndShapeDataReference, value, &type, &sizes);
  shape = {sizes, rank};
  if (type == ONNXTensorElementDataType::String)
    throw Failure("a tensor holds text");
  bytes = {static_cast<const char *>(ask<const void *>(GetTensorData, value)),
           ask<size_t>(GetTensorSizeInBytes, value)};
}

void log(const OrtLogger *logger, OrtLoggingLevel level, const std::string &message, std::source_location where) {
  check(Logger_LogMessage(logger, level, message.c_str(), where.file_name(), static_cast<int>(where.line()), "Pliant"));
}

} // namespace pliant::ort
