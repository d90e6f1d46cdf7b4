#include "compiler/import/ops/Codes.h"

namespace pliant::importer {

Tensor repeatedAlong(Tensor x, int64_t axis, int64_t block, Dim length) {
  Shape repeated(x.shape());
  repeated.insert(repeated.begin() + axis + 1, block);
  return x.unsqueeze(axis + 1).expand(repeated).reshape(x.shapeWith(axis, x.size(axis) * block)).slice(axis, 0, length);
}

Tensor quantize(Tensor quotient, std::optional<Tensor> zero, DataType type, const Rounding &rounding) {
  Emitter &emitter = quotient.emitter();
  auto shifted = [&](Tensor x) { return zero ? x + zero->cast(x.element()) : x; };
  if (carrierOf(emitter, type).isFloat())
    return convert(shifted(quotient), type, rounding);
  Range values = valuesOf(emitter, type);
  Tensor whole = shifted(round(quotient));
  // The cast saturates at the ends of the carrier.
  if (isNarrow(type))
    whole = clamp(whole, Dim(values.least), Dim(values.most));
  return whole.cast(carrierOf(emitter, type)).labelled(type);
}

Tensor centred(Tensor x, std::optional<Tensor> zero) {
  Type type = x.expectNumbers().element().isFloat() ? x.element() : x.emitter().getI32Type();
  return zero ? x.cast(type) - zero->expectElementOf(x).cast(type).expand(x.shape()) : x.cast(type);
}

std::array<Tensor, 3> quantizeDynamically(Tensor x) {
  x.expectFloats();
  // Row by row first, so that threads can share the work. The greatest of -x is found while the row is in a cache.
  Tensor rows =
      x.rank() < 2 ? x.reshape({1, 1, x.count()}) : x.reshape({product(x.shape().drop_back()), 1, x.size(-1)});
  Tensor signs = vectorOf(x.emitter(), {-1, 1}).cast(x.element()).unsqueeze(1);
  Tensor ends = maximum((rows * signs).reduce(Combiner::Max, 2).reduce(Combiner::Max, 0), 0).flatten();
  Tensor least = -ends.at(0, 0), most = ends.at(0, 1);
  Tensor scale = where(equal(least, most), 1, (most - least) / 255);
  Tensor zero = quantize(-least / scale, std::nullopt, DataType::UInt8);
  return {quantize(x / scale, zero, DataType::UInt8), scale, zero};
}

Tensor forRows(Tensor parameter) {
  return parameter.count() == 1 ? parameter.scalar() : parameter.rank() == 1 ? parameter.unsqueeze(1) : parameter;
}

Tensor centredProduct(Tensor a, std::optional<Tensor> aZero, Tensor b, std::optional<Tensor> bZero) {
  a = centred(a, aZero ? std::optional(forRows(*aZero)) : std::nullopt);
  b = centred(b, bZero);
  Type type = a.element().isFloat() ? a.element() : b.element();
  return matmul(a.cast(type), b.cast(type));
}

Tensor scaledSums(Tensor sums, Tensor scale) {
  return sums.cast(scale.expectFloats().element()) * scale.expand(sums.shape());
}

Tensor dynamicProduct(Tensor x, Tensor weights, Tensor scale, std::optional<Tensor> zero) {
  auto [codes, ownScale, ownZero] = quantizeDynamically(x);
  return scaledSums(centredProduct(codes, ownZero, weights.expectIntegers(), zero), ownScale * scale);
}

} // namespace pliant::importer
