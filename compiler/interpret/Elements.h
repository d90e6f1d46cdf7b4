// Typed access to an Array. Arithmetic is done on one of three wide types, double, int64_t and uint64_t, and the result
// is cast back. That wraps integers as their own type would, and rounds a sum, product, quotient or root of f32
// values correctly.
#pragma once

#include "compiler/interpret/Storage.h"
#include "compiler/support/Error.h"

#include <cmath>
#include <cstring>
#include <vector>

namespace pliant::interpreter {

/// Calls `visit` with a zero of the C++ type for `element`.
template <typename Visit>
auto visitElement(Type element, Visit visit) {
  if (element.isF32())
    return visit(float{});
  if (element.isF64())
    return visit(double{});
  if (element.isF16())
    return visit(_Float16{});
  bool isUnsigned = element.isUnsignedInteger();
  switch (element.isInteger() ? element.getIntOrFloatBitWidth() : 0) {
  case 1:
    return visit(bool{});
  case 8:
    return isUnsigned ? visit(uint8_t{}) : visit(int8_t{});
  case 16:
    return isUnsigned ? visit(uint16_t{}) : visit(int16_t{});
  case 32:
    return isUnsigned ? visit(uint32_t{}) : visit(int32_t{});
  case 64:
    return isUnsigned ? visit(uint64_t{}) : visit(int64_t{});
  default:
    throw CompileError("cannot compute with elements of type " + formatElement(element));
  }
}

/// Calls `visit` with a zero of the wide type that holds every value of `element`.
template <typename Visit>
auto visitWide(Type element, Visit visit) {
  if (element.isFloat())
    return visit(double{});
  return element.isUnsignedInteger() ? visit(uint64_t{}) : visit(int64_t{});
}

/// What the function Cast does.
template <typename To, typename From>
To castElement(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(x))
      return 0;
    if (x <= static_cast<From>(Limits::min()))
      return Limits::min();
    if (x >= static_cast<From>(Limits::max()))
      return Limits::max();
  }
  return static_cast<To>(x);
}

/// Fills `values` with the elements from number `first` on.
template <typename Wide>
void read(const Array &array, int64_t first, std::span<Wide> values) {
  visitElement(array.element, [&]<typename T>(T) {
    const std::byte *source = array.data.get() + first * sizeof(T);
    for (Wide &value : values) {
      std::conditional_t<std::is_same_v<T, bool>, uint8_t, T> stored;
      std::memcpy(&stored, source, sizeof(T));
      source += sizeof(T);
      value = castElement<Wide>(static_cast<T>(stored));
    }
  });
}

template <typename Wide>
void write(FreshArray &result, int64_t first, std::span<const Wide> values) {
  visitElement(result.array.element, [&]<typename T>(T) {
    std::byte *target = result.data + first * sizeof(T);
    for (Wide value : values) {
      T stored = castElement<T>(value);
      std::memcpy(target, &stored, sizeof(T));
      target += sizeof(T);
    }
  });
}

template <typename Wide>
std::vector<Wide> readAll(const Array &array) {
  std::vector<Wide> values(array.size());
  read<Wide>(array, 0, values);
  return values;
}

/// There is a value for each element.
template <typename Wide>
Array makeArray(Type element, ArrayRef<int64_t> shape, std::span<const Wide> values) {
  FreshArray result(element, shape);
  write(result, 0, values);
  return result.array;
}

// Integers wrap, which C++ promises only of unsigned ones.
template <typename Wide>
using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, double>;

template <typename Wide>
Wide plus(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) + static_cast<Wrapping<Wide>>(b));
}

template <typename Wide>
Wide times(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) * static_cast<Wrapping<Wide>>(b));
}

template <typename Wide>
Wide lesser(Wide a, Wide b) {
  return b < a || std::isnan(b) ? b : a;
}

template <typename Wide>
Wide greater(Wide a, Wide b) {
  return b > a || std::isnan(b) ? b : a;
}

template <typename T>
T combine(graph::Combiner combiner, T a, T b) {
  if (combiner == graph::Combiner::Sum || combiner == graph::Combiner::Product)
    return combiner == graph::Combiner::Sum ? plus(a, b) : times(a, b);
  return combiner == graph::Combiner::Min ? lesser(a, b) : greater(a, b);
}

/// Calls `visit(index, position)` for each element of `shape`, in row-major order.
template <typename Visit>
void forEachIndex(ArrayRef<int64_t> shape, Visit visit) {
  Sizes index(shape.size(), 0);
  for (int64_t position = 0, count = countElements(shape); position < count; ++position) {
    visit(ArrayRef(index), position);
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis)
      index[axis] = 0;
  }
}

inline std::string formatSizes(ArrayRef<int64_t> sizes) { return formatShape(Shape(sizes.begin(), sizes.end())); }

} // namespace pliant::interpreter
