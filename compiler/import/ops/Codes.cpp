#include "compiler/import/ops/Codes.h"

#include "compiler/import/Trust.h"
#include "compiler/ir/Encoding.h"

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
  if (zero)
    trustZeroPoints(x, *zero);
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

std::optional<Tensor> optionalScalar(Node &node, size_t position) {
  std::optional<Tensor> input = node.optionalInput(position);
  return input ? std::optional(input->scalar()) : std::nullopt;
}

int64_t blockSize(Node &node, std::optional<int64_t> byDefault) {
  int64_t block = node.integer("block_size", byDefault);
  if (block < Coding::kLeastBlock || block > INT32_MAX || !llvm::isPowerOf2_64(block))
    refuse("its 'block_size' is ", block, ", but must be a power of two from 16 up");
  return block;
}

Tensor fieldsOf(Tensor bytes, int64_t bits, Dim count, StringRef what) {
  if (!bytes.element().isUnsignedInteger(8))
    refuse(what, " must be uint8, not ", bytes.element());
  if (8 % bits == 0)
    return unpackBits(bytes, bits, count);
  // Eight fields fill whole bytes. `unpackBits` would gather those, and a gather hides that weights are constant.
  Emitter &emitter = bytes.emitter();
  Type wide = emitter.getIntegerType(bits <= 4 ? 32 : 64, /*isSigned=*/false);
  Dim runs = ceilDiv(count, 8);
  bytes = bytes.withLength(-1, runs * bits);
  Tensor words = bytes.slice(-1, 0, runs, bits).cast(wide);
  for (int64_t next = 1; next < bits; ++next)
    words = words | bytes.slice(-1, next, runs, bits).cast(wide) << Dim(8 * next);
  Tensor fields = (words.unsqueeze(-1) >> arange(emitter, 8, wide) * Dim(bits)).cast(bytes.element());
  return lowestBits(fields, bits).reshape(bytes.shapeWith(-1, 8 * runs)).slice(-1, 0, count);
}

Tensor packNibbles(Tensor fields) {
  Dim pairs = ceilDiv(fields.size(-1), 2);
  fields = fields.withLength(-1, 2 * pairs);
  return fields.slice(-1, 0, pairs, 2) | fields.slice(-1, 1, pairs, 2) << 4;
}

bool asksForInt8(Node &node) {
  constexpr int64_t kInt8Level = 4;
  return node.integer("accuracy_level", 0) == kInt8Level;
}

void allowRounding(Tensor product, int64_t block) {
  if (auto op = underlying(product.value()).getDefiningOp<graph::MatmulOp>(); op && product.element().isF32())
    op.setLhsAsAttr(graph::EncodingAttr::get(product.emitter().getI8Type(), std::min(block, Coding::kMostBlock)));
}

} // namespace pliant::importer
