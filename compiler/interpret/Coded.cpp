#include "compiler/interpret/Ops.h"

#include "compiler/interpret/Elements.h"
#include "compiler/interpret/Rotation.h"
#include "compiler/ir/Encoding.h"

#include <bit>

namespace pliant::interpreter {

Array decode(graph::DecodeOp op, const Array &input) {
  FreshArray result(elementOf(op), input.shape);
  auto convertEach = [&]<typename Code>(Code code, auto convert) {
    for (int64_t position = 0, count = input.size(); position < count; ++position) {
      std::memcpy(&code, input.data.get() + position * sizeof(Code), sizeof(Code));
      auto number = convert(code);
      std::memcpy(result.data + position * sizeof(number), &number, sizeof(number));
    }
  };
  Type code = op.getEncoding().getCode();
  int values = 1 << op.getEncoding().getBits(), sign = code.isUnsignedInteger() ? 0 : values / 2;
  if (code.isF16())
    convertEach(_Float16{}, [](_Float16 x) { return static_cast<float>(x); });
  else if (code.isBF16())
    convertEach(uint16_t{}, [](uint16_t x) { return uint32_t{x} << 16; });
  else
    convertEach(uint8_t{}, [=](uint8_t x) { return static_cast<uint8_t>((x & (values - 1)) - 2 * (x & sign)); });
  return result.array;
}

Array encode(graph::EncodeOp op, const Array &input, ArrayRef<int64_t> shape) {
  using graph::EncodeOp;
  const int64_t length = input.shape.back();
  std::vector<int64_t> bytes(countElements(shape));
  std::vector<float> row(length);
  for (int64_t number = 0; number * length < input.size(); ++number) {
    read<float>(input, number * length, row);
    rotateRuns(row, op.getRotationAttr().getInt());
    float most = 0;
    for (float value : row)
      most = greater(most, std::fabs(value));
    float exact = greater(std::numeric_limits<float>::min(), most / EncodeOp::kMostCode);
    uint32_t half = std::isnan(exact) ? 0x7FC0 : (std::bit_cast<uint32_t>(exact) + 0xFFFF) >> 16;
    const double factor = 1 / std::bit_cast<float>(half << 16);
    auto target = bytes.begin() + number * shape.back();
    for (float value : row)
      *target++ = castElement<int64_t>(std::nearbyint(value * factor)) + EncodeOp::kZero;
    target[0] = half % 256;
    target[1] = half / 256;
  }
  return makeArray<int64_t>(elementOf(op), shape, bytes);
}

Array unpack(graph::UnpackOp op, ArrayRef<Array> inputs) {
  constexpr int64_t kColumns = Coding::kColumns;
  Coding coding(op);
  Sizes shape = op.getType().getStaticShape().value();
  int64_t rows = shape.end()[-2], columns = shape.back(), panels = llvm::divideCeilSigned(columns, kColumns);
  std::vector<double> scales = readAll<double>(inputs[1]), values(countElements(shape));
  std::vector<double> zeros = op.getZeros()
                                  ? readAll<double>(inputs[2])
                                  : std::vector(scales.size(), static_cast<double>(op.getEncoding().getZero()));
  mlir::DenseF32ArrayAttr levels = op.getEncoding().getLevels();
  const std::byte *codes = inputs[0].data.get();
  forEachIndex(ArrayRef(shape).drop_back(), [&](ArrayRef<int64_t> index, int64_t position) {
    int64_t row = index.back(), shift = row % coding.rowsInLine() / kBytesInWord * coding.bits;
    for (int64_t column = 0; column < columns; ++column) {
      int64_t panel = position / rows * panels + column / kColumns;
      int64_t word = (panel * coding.lines + row / coding.rowsInLine()) * kColumns + column % kColumns;
      int64_t own = (panel * coding.blocks + row / coding.block) * kColumns + column % kColumns;
      int code =
          std::to_integer<int>(codes[word * kBytesInWord + row % kBytesInWord]) >> shift & ((1 << coding.bits) - 1);
      values[position * columns + column] =
          ((levels ? levels[code] : static_cast<double>(code)) - zeros[own]) * scales[own];
    }
  });
  return makeArray<double>(elementOf(op), shape, values);
}

Array roundInRuns(const Array &input, int64_t run) {
  std::vector<double> values = readAll<double>(input);
  for (int64_t start = 0, length = input.shape.back(); start < std::ssize(values);) {
    std::span part = std::span(values).subspan(start, std::min(run, length - start % length));
    double most = 0;
    for (double value : part)
      most = greater(most, std::fabs(value));
    // The factor is a float, so that a value near a tie goes the way that it does in a kernel.
    double factor = std::min(127.0F / static_cast<float>(most), std::numeric_limits<float>::max());
    for (double &value : part)
      value = std::nearbyint(value * factor) * (most / 127);
    start += std::ssize(part);
  }
  return makeArray<double>(input.element, input.shape, values);
}

} // namespace pliant::interpreter
