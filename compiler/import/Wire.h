// Takes the weights out of a serialized model before protobuf, which would copy them, sees it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pliant::importer {

/// Where a tensor's elements lie in the model's file.
struct InlineData {
  uint64_t offset, length;
  int64_t onlyForType; ///< The TensorProto.DataType that owns the field they came from, or 0 for `raw_data`.
};

/// The same ModelProto, except that in its initializers and tensor attributes, at any depth, `raw_data` holds an
/// InlineData in place of the elements. So do tensors whose floats were packed in one run. None if it is malformed.
std::optional<std::string> withoutInlineData(std::string_view model);

} // namespace pliant::importer
