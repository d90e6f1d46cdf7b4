// DequantizePacked: GGML's block formats. Each function takes bytes as [blocks, size], and gives [blocks, elements].
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

Tensor floats(Tensor x) { return x.toFloat32(); }
Tensor signedBytes(Tensor b, int64_t start, int64_t count) {
  return floats(b.slice(1, start, count).bitcast(b.emitter().getI8Type()));
}

Tensor word(Tensor b, int64_t start, unsigned bytes) {
  Tensor parts = b.slice(1, start, bytes).cast(b.emitter().getIntegerType(8 * bytes, false));
  return (parts << (parts.positions(1) * 8).cast(parts.element())).sum(1);
}
Tensor half(Tensor b, int64_t start) { return decode(word(b, start, 2), DataType::Float16); }

/// Each run of `run` bytes gives the lowest `width` bits of them all, then their next bits, and so on.
Tensor fields(Tensor b, int64_t start, int64_t bytes, int64_t width, int64_t run) {
  Tensor runs = b.slice(1, start, bytes).reshape({b.size(0), bytes / run, run, 1});
  return unpackBits(runs, width, 8 / width).moveAxis(3, 2).reshape({b.size(0), bytes * 8 / width});
}

/// Each of `factors` for its own share of `x`.
Tensor spread(Tensor factors, Tensor x) {
  Dim share = floorDiv(x.size(1), factors.size(1));
  return factors.unsqueeze(2).expand({x.size(0), factors.size(1), share}).reshape(x.shape());
}
Tensor scaledBy(Tensor factors, Tensor x) { return spread(factors, x) * floats(x); }

Tensor lookUp(const Shape &table, Tensor codes) { return floats(vectorOf(codes.emitter(), table)).take(codes, 0); }
Tensor nonLinear(Tensor codes) {
  return lookUp({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, codes);
}
Tensor twiceFloat4(Tensor codes) { return lookUp({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes); }
Tensor fiveBits(Tensor b, int64_t start) {
  return floats(fields(b, start + 4, 16, 4, 16) | (fields(b, start, 4, 1, 1) << 4));
}

Tensor withMinima(Tensor b, int64_t start, Tensor scales, Tensor minima, Tensor codes) {
  return scaledBy(half(b, start) * floats(scales), codes) - spread(half(b, start + 2) * floats(minima), codes);
}

/// Q4_K and Q5_K keep eight scales and eight minima, of six bits each, in twelve bytes.
Tensor withSixBitScales(Tensor b, Tensor codes) {
  auto six = [&](int64_t start, Tensor low) {
    return concat({b.slice(1, start, 4) & 63, low | ((b.slice(1, start, 4) >> 6) << 4)}, 1);
  };
  return withMinima(b, 0, six(4, b.slice(1, 12, 4) & 15), six(8, b.slice(1, 12, 4) >> 4), codes);
}

/// A byte holds `count` digits in base 3, as a fraction of 256.
Tensor trits(Tensor b, int64_t start, int64_t bytes, int64_t count) {
  Tensor shifted = b.slice(1, start, bytes).unsqueeze(1) *
                   vectorOf(b.emitter(), {1, 3, 9, 27, 81}).slice(0, 0, count).cast(b.element()).unsqueeze(1);
  return (floor(floats(shifted) * (3.0 / 256)) - 1).reshape({b.size(0), bytes * count});
}

struct BlockFormat {
  StringRef name;
  int64_t elements, bytes;
  Tensor (*decode)(Tensor);
};

constexpr BlockFormat kFormats[] = {
    {"gguf:q1_0", 128, 18, [](Tensor b) { return half(b, 0) * (2 * floats(fields(b, 2, 16, 1, 1)) - 1); }},
    {"gguf:q2_0", 64, 18, [](Tensor b) { return half(b, 0) * (floats(fields(b, 2, 16, 2, 1)) - 1); }},
    {"gguf:q4_0", 32, 18, [](Tensor b) { return half(b, 0) * (floats(fields(b, 2, 16, 4, 16)) - 8); }},
    {"gguf:q4_1", 32, 20, [](Tensor b) { return half(b, 0) * floats(fields(b, 4, 16, 4, 16)) + half(b, 2); }},
    {"gguf:q5_0", 32, 22, [](Tensor b) { return half(b, 0) * (fiveBits(b, 2) - 16); }},
    {"gguf:q5_1", 32, 24, [](Tensor b) { return half(b, 0) * fiveBits(b, 4) + half(b, 2); }},
    {"gguf:q8_0", 32, 34, [](Tensor b) { return half(b, 0) * signedBytes(b, 2, 32); }},
    {"gguf:q8_1", 32, 36, [](Tensor b) { return half(b, 0) * signedBytes(b, 4, 32); }},
    {"gguf:q2_k", 256, 84,
     [](Tensor b) {
       return withMinima(b, 80, b.slice(1, 0, 16) & 15, b.slice(1, 0, 16) >> 4, fields(b, 16, 64, 2, 32));
     }},
    {"gguf:q3_k", 256, 110,
     [](Tensor b) {
       Tensor scales = floats(fields(b, 96, 8, 4, 8) | (fields(b, 104, 4, 2, 4) << 4)) - 32;
       return scaledBy(half(b, 108) * scales, floats(fields(b, 32, 64, 2, 32) | (fields(b, 0, 32, 1, 32) << 2)) - 4);
     }},
    {"gguf:q4_k", 256, 144, [](Tensor b) { return withSixBitScales(b, fields(b, 16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](Tensor b) { return withSixBitScales(b, fields(b, 48, 128, 4, 32) | (fields(b, 16, 32, 1, 32) << 4)); }},
    {"gguf:q6_k", 256, 210,
     [](Tensor b) {
       return scaledBy(half(b, 208) * signedBytes(b, 192, 16),
                       floats(fields(b, 0, 128, 4, 64) | (fields(b, 128, 64, 2, 32) << 4)) - 32);
     }},
    {"gguf:q8_k", 256, 292,
     [](Tensor b) { return word(b, 0, 4).bitcast(b.emitter().getF32Type()) * signedBytes(b, 4, 256); }},
    {"gguf:iq4_nl", 32, 18, [](Tensor b) { return half(b, 0) * nonLinear(fields(b, 2, 16, 4, 16)); }},
    {"gguf:iq4_xs", 256, 136,
     [](Tensor b) {
       Tensor scales = floats(fields(b, 4, 4, 4, 1) | (fields(b, 2, 2, 2, 1) << 4)) - 32;
       return scaledBy(half(b, 0) * scales, nonLinear(fields(b, 8, 128, 4, 16)));
     }},
    {"gguf:tq1_0", 256, 54,
     [](Tensor b) { return half(b, 52) * concat({trits(b, 0, 32, 5), trits(b, 32, 16, 5), trits(b, 48, 4, 4)}, 1); }},
    {"gguf:tq2_0", 256, 66, [](Tensor b) { return half(b, 64) * (floats(fields(b, 0, 64, 2, 32)) - 1); }},
    {"gguf:mxfp4", 32, 17,
     [](Tensor b) {
       Tensor exponent = b.slice(1, 0, 1);
       return where(equal(exponent, 255), 0x1p127, decode(exponent, DataType::Float8E8M0) / 2) *
              twiceFloat4(fields(b, 1, 16, 4, 16));
     }},
    {"gguf:nvfp4", 64, 36,
     [](Tensor b) {
       Tensor bits = b.slice(1, 0, 4),
              scales = where(equal(bits & 127, 127), 480, decode(bits & 127, DataType::Float8E4M3FN));
       return scaledBy(where(equal(bits, 127), 0, scales / 2), twiceFloat4(fields(b, 4, 32, 4, 8)));
     }},
};

Tensor dequantizePacked(Node &node) {
  node.text("format");
  const BlockFormat &format = *std::ranges::find(
      kFormats, node.choice("format", llvm::map_to_vector(kFormats, std::mem_fn(&BlockFormat::name))),
      &BlockFormat::name);
  Shape shape(ArrayRef(node.integers("shape")));
  if (shape.empty() || mod(shape.back(), format.elements) != 0 ||
      llvm::any_of(shape, [](Dim size) { return size.range().least < 0; }))
    refuse("cannot fill the shape ", shape, " with blocks of ", format.elements);
  Dim blocks = floorDiv(product(shape), format.elements);
  Tensor bytes = node.input(0).conform(blocks * format.bytes, "the input");
  if (!bytes.element().isUnsignedInteger(8))
    refuse("needs uint8 elements, not ", bytes.element());
  return convert(format.decode(bytes.reshape({blocks, format.bytes})).reshape(shape),
                 node.dataType("output_dtype", DataType::Float32));
}

const Family kFamily{
    {"DequantizePacked", dequantizePacked},
};

} // namespace
} // namespace pliant::importer
