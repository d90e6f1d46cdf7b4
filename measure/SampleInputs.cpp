#include "measure/SampleInputs.h"

#include "runtime/core/Model.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <random>
#include <set>

namespace pliant::measure {
namespace {

void checkNames(const pliant_model &model, const Sizes &sizes) {
  std::set<std::string> known;
  forEachDynamicAxis(model, [&](const pliant_port *, size_t, const pliant_axis &axis) { known.insert(axis.name); });
  std::string list;
  for (const std::string &name : known)
    list += (list.empty() ? "'" : ", '") + name + "'";
  for (const auto &[name, size] : sizes)
    if (!known.contains(name))
      throw RuntimeError(PLIANT_ERROR_INPUT,
                         "the model has no dynamic dimension '" + name + "'; it has " + (list.empty() ? "none" : list));
}

Sizes chooseSizes(const pliant_model &model, const Feed &given, const Sizes &asked) {
  Sizes sizes = asked;
  forEachDynamicAxis(model, [&](const pliant_port *port, size_t position, const pliant_axis &axis) {
    const auto array = given.find(pliant_port_name(port));
    if (array == given.end() || position >= array->second.shape.size())
      return;
    const int64_t size = array->second.shape[position];
    if (asked.contains(axis.name) && asked.at(axis.name) != size)
      throw RuntimeError(PLIANT_ERROR_INPUT, "dimension '" + std::string(axis.name) + "' is given as " +
                                                 std::to_string(asked.at(axis.name)) + ", but is " +
                                                 std::to_string(size) + " in input '" + array->first + "'");
    sizes.emplace(axis.name, size);
  });
  forEachDynamicAxis(model, [&](const pliant_port *, size_t, const pliant_axis &axis) {
    sizes.emplace(axis.name, axis.typical >= 0 ? axis.typical : std::clamp<int64_t>(1, axis.least, axis.most));
  });
  // A cache needs room for the positions that it holds.
  const runtime::Signature &ports = model.ports();
  for (const runtime::Signature::StatePair &pair : ports.states)
    if (pair.lengthInput >= 0) {
      int64_t &room = sizes[ports.inputs[pair.input].shape[pair.axis].name];
      room = std::max(room, sizes[ports.inputs[pair.lengthInput].shape.at(0).name]);
    }
  return sizes;
}

struct BFloat16 {
  explicit BFloat16(float value) : bits(std::bit_cast<uint32_t>(value) >> 16) {}
  uint16_t bits;
};

template <typename Element>
void fillRandom(std::span<std::byte> data, std::mt19937 &random) {
  std::uniform_real_distribution<float> distribution(-1, 1);
  for (size_t offset = 0; offset < data.size(); offset += sizeof(Element)) {
    const auto value = static_cast<Element>(distribution(random));
    std::memcpy(&data[offset], &value, sizeof value);
  }
}

NpyArray sampleArray(const pliant_port *port, const Sizes &sizes, std::mt19937 &random) {
  NpyArray array{static_cast<format::ElementType>(pliant_port_type(port))};
  const size_t elementSize = format::findElementType(array.type)->size;
  auto bytes = static_cast<int64_t>(elementSize);
  for (size_t position = 0; const pliant_axis *axis = pliant_port_axis(port, position); ++position)
    if (__builtin_mul_overflow(bytes, array.shape.emplace_back(axis->size < 0 ? sizes.at(axis->name) : axis->size),
                               &bytes))
      throw RuntimeError(PLIANT_ERROR_LIMIT, "input '" + std::string(pliant_port_name(port)) +
                                                 "' would have a size that overflows 64 bits");
  array.data.resize(bytes);

  if (array.type == format::ElementType::Float16)
    fillRandom<_Float16>(array.data, random);
  else if (array.type == format::ElementType::BFloat16)
    fillRandom<BFloat16>(array.data, random);
  else if (array.type == format::ElementType::Float32)
    fillRandom<float>(array.data, random);
  else if (array.type == format::ElementType::Float64)
    fillRandom<double>(array.data, random);
  else
    for (size_t offset = 0; offset < array.data.size(); offset += elementSize)
      array.data[offset] = std::byte{1};
  return array;
}

} // namespace

Feed completeFeed(const pliant_model &model, Feed given, const Sizes &sizes) {
  checkNames(model, sizes);
  const Sizes chosen = chooseSizes(model, given, sizes);
  std::mt19937 random;
  for (size_t i = 0; const pliant_port *port = pliant_model_input(&model, i); ++i)
    if (!given.contains(pliant_port_name(port)))
      given[pliant_port_name(port)] = sampleArray(port, chosen, random);
  return given;
}

} // namespace pliant::measure
