// Builds artifacts without the compiler, on the kernels in TestKernels.cpp.
#pragma once

#include "measure/Runtime.h"
#include "runtime/format/ArtifactWriter.h"
#include "tests/unit/runtime/Folder.h"

#include <gmock/gmock.h>

#include <cstring>
#include <variant>

namespace pliant::test {

using format::ElementType;

enum class Entry : uint32_t { Scale, Gather, Reveal, Edition };

class TestModel {
public:
  /// A fixed size, or the name of a dimension.
  using Axis = std::variant<int64_t, std::string>;

  TestModel();

  /// These return a register.
  uint32_t constant(int64_t value);
  uint32_t dimension(const std::string &name, int64_t least = 0, int64_t most = INT64_MAX, int64_t typical = -1);
  uint32_t compute(format::Operator op, uint32_t a, uint32_t b);
  uint32_t read(uint32_t buffer, uint32_t element, ElementType type);

  /// These return a buffer.
  uint32_t input(const std::string &name, ElementType type, const std::vector<Axis> &shape);
  uint32_t output(const std::string &name, ElementType type, const std::vector<uint32_t> &shape);
  uint32_t weight(const std::vector<float> &values);
  uint32_t temporary(uint32_t bytes);
  uint32_t newBuffer() { return model.program->buffer_count++; }

  /// A variant that always applies, and looks costly enough to be shared between threads.
  format::VariantT variant(Entry entry, std::vector<uint32_t> buffers, std::vector<uint32_t> symbols, uint32_t tasks);
  void launch(const std::vector<format::VariantT> &variants);
  /// Adds an int64 output that holds the registers.
  void reveal(const std::vector<uint32_t> &registers);

  template <typename Action>
  void add(Action action) {
    block->push_back(std::make_unique<format::InstructionT>());
    block->back()->action.Set(std::move(action));
  }

  void addLibrary(const char *file, std::vector<std::string> features);
  /// May be called once. Adds the first edition of the kernels if there is no library yet.
  std::filesystem::path save();
  measure::Model load(pliant_model_options options = {});

  Folder folder;
  format::ModelT model;
  std::vector<std::unique_ptr<format::InstructionT>> *block; ///< Where instructions go.

private:
  format::ArtifactWriter writer{folder / "model.pliant"};
  uint32_t launches = 0;
};

/// y = x * 6 for float32 x[n], in two launches with an arena between them.
void buildSixTimes(TestModel &built);

template <typename Element>
NpyArray array(ElementType type, const std::vector<Element> &values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {type, {std::ssize(values)}, {bytes.begin(), bytes.end()}};
}
inline NpyArray floats(const std::vector<float> &values) { return array(ElementType::Float32, values); }
inline NpyArray integers(const std::vector<int64_t> &values) { return array(ElementType::Int64, values); }

template <typename Element>
std::vector<Element> contents(pliant_tensor *tensor) {
  const auto *data = static_cast<const Element *>(pliant_tensor_data(tensor));
  const std::span elements(data, pliant_tensor_bytes(tensor) / sizeof(Element));
  return {elements.begin(), elements.end()};
}

/// The model's first output.
template <typename Element = float>
std::vector<Element> run(const measure::Model &model, const measure::Feed &feed, pliant_run_options options = {}) {
  options.struct_size = sizeof options;
  return contents<Element>(measure::Request(*model, feed).run(&options)[0]);
}

/// Matches a function that fails in the C API.
inline auto failsWith(pliant_status status, const std::string &message) {
  using namespace testing;
  return Throws<measure::RuntimeError>(
      AllOf(Field(&measure::RuntimeError::status, status), Property(&std::exception::what, HasSubstr(message))));
}

} // namespace pliant::test
