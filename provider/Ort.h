// Calls ONNX Runtime, and turns its statuses into exceptions and back.
#pragma once

#include "provider/Abi.h"

#include <memory>
#include <source_location>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace pliant::ort {

/// These two are set once, when the library is registered.
template <typename Table>
inline const Table *table = nullptr;
inline const char *release = "";

template <typename Table, size_t Position, typename Signature>
struct Function;

template <typename Table, size_t Position, typename Result, typename... Parameters>
struct Function<Table, Position, Result(Parameters...)> {
  Result operator()(Parameters... arguments) const {
    return reinterpret_cast<Result (*const *)(Parameters...)>(table<Table>)[Position](arguments...);
  }
};

#define ENTRY(Table, position, name, Result, ...) inline constexpr Function<Table, position, Result(__VA_ARGS__)> name;
#include "provider/Entries.def"

/// What ONNX Runtime reported, or what is to be reported to it.
struct Failure : std::runtime_error {
  explicit Failure(const std::string &message, OrtErrorCode code = OrtErrorCode::Fail)
      : std::runtime_error(message), code(code) {}

  OrtErrorCode code;
};

/// These two take over the status.
void check(OrtStatus *status);
bool succeeds(OrtStatus *status);

/// For the exception that is being handled.
OrtStatus *currentStatus() noexcept;

/// Nothing may unwind into ONNX Runtime.
OrtStatus *guarded(auto body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return currentStatus();
  }
}

/// For a function whose last parameter receives the answer.
template <typename Answer>
Answer ask(auto function, auto... arguments) {
  Answer answer{};
  check(function(arguments..., &answer));
  return answer;
}

std::string askText(auto function, auto... arguments) {
  const char *text = ask<const char *>(function, arguments...);
  return text ? text : "";
}

/// For a pair of functions that count an object's items and list them.
template <typename Item>
std::vector<Item> askAll(auto count, auto list, const auto *object) {
  std::vector<Item> items(ask<size_t>(count, object));
  if (!items.empty())
    check(list(object, items.data(), items.size()));
  return items;
}

template <typename Object, const auto &Release>
using Owned = std::unique_ptr<Object, std::remove_cvref_t<decltype(Release)>>;

/// Borrowed from an OrtValue.
struct TensorView {
  explicit TensorView(const OrtValue *value);

  ONNXTensorElementDataType type{};
  std::span<const int64_t> shape;
  std::string_view bytes;
};

void log(const OrtLogger *logger, OrtLoggingLevel level, const std::string &message,
         std::source_location where = std::source_location::current());

} // namespace pliant::ort
