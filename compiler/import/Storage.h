// The files that hold a model, and the constants that refer to them.
#pragma once

#include "compiler/import/Model.h"
#include "compiler/import/Types.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

namespace pliant::importer {

/// A constant that holds a copy of its little-endian elements.
Value denseConstant(GraphBuilder &builder, Type element, ArrayRef<int64_t> shape, StringRef bytes);

/// A constant vector. `element` must be laid out as T is.
template <typename T>
Tensor tableOf(Emitter &emitter, Type element, ArrayRef<T> values) {
  StringRef bytes(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T));
  return {emitter, denseConstant(emitter, element, std::ssize(values), bytes)};
}
inline Tensor tableOf(Emitter &emitter, ArrayRef<int64_t> values) {
  return tableOf(emitter, emitter.getI64Type(), values);
}
inline Tensor tableOf(Emitter &emitter, ArrayRef<float> values) {
  return tableOf(emitter, emitter.getF32Type(), values);
}

/// Maps each file once, and for as long as it lives.
class Storage {
public:
  explicit Storage(const std::filesystem::path &model) : model(std::filesystem::absolute(model)) {}

  StringRef modelBytes() { return map(model, "the model"); }
  /// A large tensor stays in its file.
  Tensor constant(Emitter &emitter, const TensorDef &tensor);
  /// `owner` names the tensor in messages.
  std::filesystem::path locate(const FileSpan &span, const std::string &owner) const;
  /// Refuses the model if a file has been written since it was mapped, as the import may have mixed two versions. From
  /// then on, the hash of each weight that stays in its file guards it.
  void requireUnchanged() const;

private:
  Value stored(GraphBuilder &builder, const TensorDef &tensor, Type element, ArrayRef<int64_t> sizes,
               const std::string &owner);
  Tensor densified(Emitter &emitter, const TensorDef &tensor);
  StringRef map(const std::filesystem::path &file, const std::string &purpose);

  std::filesystem::path model;
  struct Mapped {
    llvm::sys::fs::file_status before;
    std::unique_ptr<llvm::MemoryBuffer> buffer;
  };
  std::map<std::filesystem::path, Mapped> mapped;
};

} // namespace pliant::importer
