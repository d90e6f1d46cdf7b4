// ONNX's element types. One that kernels cannot compute in is *narrow*: its values are carried in f32 or in an 8-bit
// integer, and have their own bits only in files, inputs and outputs.
#pragma once

#include "compiler/import/Elementwise.h"
#include "runtime/format/ElementTypes.h"

namespace pliant::importer {

/// Refuses a TensorProto.DataType that Pliant lacks, saying that `owner` has it.
DataType dataTypeOf(int64_t number, const std::string &owner);
inline StringRef nameOf(DataType type) { return format::findElementType(type)->name; }
bool isNarrow(DataType type);
/// In a file. A bool takes 8.
int64_t bitsOf(DataType type);
/// The element type in which values of `type` are computed.
Type carrierOf(Emitter &emitter, DataType type);
/// The element type in which they lie in memory: an unsigned integer, if `type` is narrow.
Type storageOf(Emitter &emitter, DataType type);
/// The values of an integer type, narrow or not, as far as a Dim can hold them.
Range valuesOf(Emitter &emitter, DataType type);

/// What Cast's attributes say about floats of 8 bits.
struct Rounding {
  bool saturates = false;
  bool infinityIsUnordered = false; ///< Even when saturating, for types with no -0: as before opset 24.
  StringRef toPowerOfTwo = "up";    ///< Or "down" or "nearest".
};

/// What Cast does. The result is labelled with `type`.
Tensor convert(Tensor x, DataType type, const Rounding &rounding = {});
/// The values that elements of `storageOf(type)` stand for, labelled with `type`.
Tensor decode(Tensor bits, DataType type);
/// The reverse, for the tensor's own type. It rounds first.
Tensor encode(Tensor x);
/// The unsigned number in the lowest `width` bits of each element.
Tensor lowestBits(Tensor x, int64_t width);
/// The first `count` fields of `width` bits in each row of words, lowest bits first. They have the words' type, which
/// is unsigned, or are uint64 if they are wider.
Tensor unpackBits(Tensor words, int64_t width, Dim count);

} // namespace pliant::importer
