// What ONNX Runtime calls when the library is registered: a factory of providers for the CPU.
#include "provider/Session.h"

#include <mutex>

using namespace pliant::ort;
using pliant::provider::kName;
using pliant::provider::Session;

namespace {

OrtStatus *listDevices(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware, size_t count,
                       OrtEpDevice **devices, size_t most, size_t *made) {
  *made = 0;
  for (const OrtHardwareDevice *each : std::span(hardware, count))
    if (most > 0 && HardwareDevice_Type(each) == OrtHardwareDeviceType::Cpu)
      return guarded([&] {
        check(CreateEpDevice(factory, each, nullptr, nullptr, devices));
        *made = 1;
      });
  return nullptr;
}

OrtStatus *createSession(OrtEpFactory *, const OrtHardwareDevice *const *, const OrtKeyValuePairs *const *, size_t,
                         const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **session) {
  *session = nullptr;
  return guarded([&] { *session = new Session(options, logger); });
}

OrtEpFactory *makeFactory() {
  return new OrtEpFactory{.GetName = [](const OrtEpFactory *) { return kName; },
                          .GetVendor = [](const OrtEpFactory *) { return "Pliant"; },
                          .GetSupportedDevices = listDevices,
                          .CreateEp = createSession,
                          .ReleaseEp = [](OrtEpFactory *, OrtEp *session) { delete static_cast<Session *>(session); },
                          .GetVendorId = [](const OrtEpFactory *) -> uint32_t { return 0; },
                          .GetVersion = [](const OrtEpFactory *) { return PLIANT_VERSION; },
                          .CreateDataTransfer = [](OrtEpFactory *, void **transfer) -> OrtStatus * {
                            *transfer = nullptr;
                            return nullptr;
                          },
                          .IsStreamAware = [](const OrtEpFactory *) { return false; }};
}

/// Through the first entry of the first version, which every release has.
OrtStatus *refuse(const OrtApiBase &base, const std::string &message) {
  using Create = OrtStatus *(OrtErrorCode, const char *);
  return (*reinterpret_cast<Create *const *>(base.GetApi(1)))(OrtErrorCode::Fail, message.c_str());
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
extern "C" OrtStatus *CreateEpFactories(const char *, const OrtApiBase *base, const OrtLogger *,
                                        OrtEpFactory **factories, size_t most, size_t *made) {
  *made = 0;
  const OrtApi *api = base->GetApi(kVersion);
  if (!api)
    return refuse(*base, std::string(kName) + " needs ONNX Runtime 1." + std::to_string(kVersion) +
                             " or later, and this is " + base->GetVersionString());
  static std::once_flag once;
  std::call_once(once, [&] {
    release = base->GetVersionString();
    table<OrtApi> = api;
    table<OrtEpApi> = GetEpApi();
    table<OrtModelEditorApi> = GetModelEditorApi();
  });
  if (table<OrtApi> != api)
    return refuse(*base, "another copy of ONNX Runtime in this process uses this library; register a copy of its file");
  return guarded([&] {
    if (most > 0)
      factories[(*made)++] = makeFactory();
  });
}

extern "C" OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
  delete factory;
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
