#include "measure/Compare.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace pliant::measure {
namespace {

using format::ElementType;
using llvm::APFloat;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Null unless it is a float of 16 bits or fewer.
const llvm::fltSemantics *narrowSemantics(ElementType type) {
  const std::pair<ElementType, const llvm::fltSemantics *> all[] = {
      {ElementType::Float16, &APFloat::IEEEhalf()},          {ElementType::BFloat16, &APFloat::BFloat()},
      {ElementType::Float8E4M3FN, &APFloat::Float8E4M3FN()}, {ElementType::Float8E4M3FNUZ, &APFloat::Float8E4M3FNUZ()},
      {ElementType::Float8E5M2, &APFloat::Float8E5M2()},     {ElementType::Float8E5M2FNUZ, &APFloat::Float8E5M2FNUZ()},
      {ElementType::Float8E8M0, &APFloat::Float8E8M0FNU()},  {ElementType::Float6E2M3, &APFloat::Float6E2M3FN()},
      {ElementType::Float6E3M2, &APFloat::Float6E3M2FN()},   {ElementType::Float4E2M1, &APFloat::Float4E2M1FN()}};
  for (const auto &[known, semantics] : all)
    if (known == type)
      return semantics;
  return nullptr;
}

/// Reads the elements of one type.
struct Elements {
  explicit Elements(ElementType type) : info(*format::findElementType(type)), narrow(narrowSemantics(type)) {}

  bool areFloats() const { return info.kind == 'f' || narrow; }

  uint64_t bits(const std::byte *data, size_t position) const {
    uint64_t word = 0;
    std::memcpy(&word, data + position * info.size, info.size);
    return info.kind == 'b' ? word != 0 : word;
  }

  double real(uint64_t word) const {
    if (narrow)
      return APFloat(*narrow, llvm::APInt(64, word).trunc(APFloat::getSizeInBits(*narrow))).convertToDouble();
    return info.size == 8 ? std::bit_cast<double>(word) : std::bit_cast<float>(static_cast<uint32_t>(word));
  }

  std::string text(uint64_t word) const {
    if (areFloats())
      return llvm::formatv("{0}", llvm::format("%.8g", real(word)));
    return info.kind == 'i' ? std::to_string(llvm::SignExtend64(word, 8 * info.size)) : std::to_string(word);
  }

  const format::ElementTypeInfo &info;
  const llvm::fltSemantics *narrow;
};

double typicalMagnitude(const Elements &elements, const NpyArray &array) {
  std::vector<double> sizes;
  for (size_t i = 0; elements.areFloats() && i < array.data.size() / elements.info.size; ++i)
    if (const double value = elements.real(elements.bits(array.data.data(), i)); std::isfinite(value) && value != 0)
      sizes.push_back(std::abs(value));
  if (sizes.empty())
    return 1;
  std::ranges::nth_element(sizes, sizes.begin() + std::ssize(sizes) / 2);
  return sizes[sizes.size() / 2];
}

double errorOf(const Elements &elements, uint64_t gotBits, uint64_t expectedBits, double typical) {
  if (gotBits == expectedBits || !elements.areFloats())
    return gotBits == expectedBits ? 0 : kInfinity;
  const double got = elements.real(gotBits), expected = elements.real(expectedBits);
  if (!std::isfinite(got) || !std::isfinite(expected))
    return std::isnan(got) && std::isnan(expected) ? 0 : kInfinity;
  if (elements.narrow && (gotBits + 1 == expectedBits || expectedBits + 1 == gotBits))
    return 0;
  return std::abs(got - expected) / (std::abs(expected) + typical);
}

std::string listOf(std::span<const int64_t> numbers) {
  return "[" + llvm::join(llvm::map_range(numbers, llvm::itostr), ", ") + "]";
}

} // namespace

Difference compare(const std::byte *got, const NpyArray &expected, bool zerosAreFree) {
  const Elements elements(expected.type);
  const double typical = typicalMagnitude(elements, expected);
  Difference worst;
  size_t position = 0;
  for (size_t i = 0; i < expected.data.size() / elements.info.size; ++i) {
    const uint64_t right = elements.bits(expected.data.data(), i);
    if (const double error = zerosAreFree && right == 0 ? 0 : errorOf(elements, elements.bits(got, i), right, typical);
        error > worst.error) {
      worst.error = error;
      position = i;
    }
  }
  if (worst.error == 0)
    return worst;
  std::vector<int64_t> index = expected.shape;
  for (auto rest = static_cast<int64_t>(position); int64_t &each : llvm::reverse(index))
    each = std::exchange(rest, rest / each) % each;
  worst.where = "element " + listOf(index) + " is " + elements.text(elements.bits(got, position)) + ", but should be " +
                elements.text(elements.bits(expected.data.data(), position));
  return worst;
}

std::string describeType(ElementType type, std::span<const int64_t> shape) {
  return format::findElementType(type)->name + listOf(shape);
}

bool holdsNan(const NpyArray &array) {
  const Elements elements(array.type);
  for (size_t i = 0; elements.areFloats() && i < array.data.size() / elements.info.size; ++i)
    if (std::isnan(elements.real(elements.bits(array.data.data(), i))))
      return true;
  return false;
}

} // namespace pliant::measure
