// The same values in another element type, or the same bits as other values.
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

Tensor castTo(Node &node, DataType type) {
  return convert(
      node.input(0), type,
      {node.flag("saturate", true), node.opset() < 24, node.choice("round_mode", {"up", "down", "nearest"})});
}

Tensor bitCast(Node &node) {
  DataType from = node.input(0).dataType(), to = node.dataType("to");
  if (bitsOf(from) != bitsOf(to))
    refuse("cannot take the bits of ", nameOf(from), " for ", nameOf(to));
  Tensor bits = encode(node.input(0));
  Type storage = storageOf(node.emitter(), to);
  return decode(from == DataType::Bool || to == DataType::Bool ? bits.cast(storage) : bits.bitcast(storage), to);
}

/// Codes are digits of a radix. A group of them makes one number, which takes a field of `width` bits.
struct Coding {
  explicit Coding(Node &node) : axis(node.integer("axis", -1)) {
    radix = node.has("bits") ? int64_t{1} << std::clamp<int64_t>(node.integer("bits"), 0, 9) : node.integer("radix");
    int64_t count = node.has("bits") ? 1 : node.integer("group_size"), limit = 1;
    if (radix < 2 || radix > 256 || count < 1)
      refuse("needs 1 to 8 bits, or a radix of 2 to 256 and a positive group size");
    while (std::ssize(places) < count)
      if (places.push_back(limit); llvm::MulOverflow(limit, radix, limit))
        refuse("a group of ", count, " digits of radix ", radix, " does not fit in 63 bits");
    width = llvm::Log2_64_Ceil(limit);
  }

  int64_t axis, radix, width;
  Shape places; ///< What each digit of a group counts for.
};

Tensor pack(Node &node) {
  Emitter &emitter = node.emitter();
  Coding coding(node);
  DataType type = node.dataType("output_type", DataType::UInt8);
  if (type != DataType::UInt8 && type != DataType::UInt32)
    refuse("packs into uint8 or uint32, not ", nameOf(type));
  // Rows of `size` from the last axis, the last one filled with zeros, each summed with these weights.
  auto weigh = [&](Tensor x, Tensor weights) {
    Dim size = weights.size(0), rows = ceilDiv(x.size(-1), size);
    return (x.withLength(-1, rows * size).splitAxis(-1, {rows, size}) * weights).sum(-1).squeeze(-1);
  };
  Tensor groups =
      weigh(node.input(0).expectIntegers().moveAxis(coding.axis, -1).toInt64(), vectorOf(emitter, coding.places));
  Tensor bits = (groups.unsqueeze(-1) >> arange(emitter, coding.width)) & 1;
  Tensor words =
      weigh(bits.reshape(groups.shapeWith(-1, groups.size(-1) * coding.width)), 1 << arange(emitter, bitsOf(type)));
  return convert(words.moveAxis(-1, coding.axis), type);
}

Tensor unpack(Node &node) {
  Emitter &emitter = node.emitter();
  Coding coding(node);
  Tensor words = node.input(0).moveAxis(coding.axis, -1);
  if (!words.element().isUnsignedInteger())
    refuse("unpacks uint8 or uint32, not ", words.element());
  Dim given = node.integerInput(1), digits = std::ssize(coding.places);
  Dim count = emitter.requireSize(min(given, kAnySize.most), "cannot unpack ", given, " codes"),
      groups = ceilDiv(count, digits);
  Dim needed = ceilDiv(groups * coding.width, bitsOf(words.dataType()));
  emitter.requireEqual(words.size(-1), needed, given, " codes take ", needed, " words, not ", words.size(-1));
  Tensor codes = unpackBits(words, coding.width, groups);
  if (!node.has("bits"))
    codes = (codes.toInt64().unsqueeze(-1) / vectorOf(emitter, coding.places) % Dim(coding.radix))
                .reshape(words.shapeWith(-1, groups * digits))
                .slice(-1, 0, count);
  return convert(codes.moveAxis(-1, coding.axis), DataType::UInt8);
}

const Family kFamily{
    {"BitCast", bitCast},
    {"Cast", [](Node &node) { return castTo(node, node.dataType("to")); }},
    {"CastLike", [](Node &node) { return castTo(node, node.input(1).dataType()); }},
    {"Pack", pack},
    {"Unpack", unpack},
};

} // namespace
} // namespace pliant::importer
