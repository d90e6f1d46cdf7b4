#include "compiler/backend/cpu/feed/Method.h"

#include "compiler/backend/cpu/emit/Arithmetic.h"
#include "compiler/backend/cpu/feed/Weights.h"
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/ir/Encoding.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::cpu {
namespace {

using formula::Lanes;
using enum Format;

Lanes widenFloat16(Lanes halves, int64_t) {
  mlir::ImplicitLocOpBuilder &b = *halves.builder;
  return {&b, emitFunction(b, graph::Function::Cast, halves.element(), b.getF32Type(), halves.value)};
}

/// To nearest even. A subnormal becomes 0.
Lanes roundNatively(Lanes x, int64_t) {
  Lanes halves = callIntrinsic("x86.avx512bf16.cvtneps2bf16." + std::to_string(bitsOf(x)),
                               x.typeWith(x.builder->getBF16Type()), x);
  return regroup(halves, x.builder->getI16Type());
}

Lanes roundBits(Lanes x, int64_t) {
  constexpr int kBelowHalf = 0x7FFF, kNan = 0x7FC0;
  Lanes bits = x.bits();
  return select(equal(x, x), (bits + ((bits >> 16) & 1) + kBelowHalf) >> 16, kNan)
      .convert<mlir::arith::TruncIOp>(x.builder->getI16Type());
}

/// The even bytes of each word and then its odd, as the columns' are.
Lanes widenUnsigned(Lanes words, int64_t) {
  mlir::ImplicitLocOpBuilder &b = *words.builder;
  Lanes bytes = bytesOf(words);
  SmallVector<int64_t> order;
  for (int64_t first = 0; first < bitsOf(words) / 8; first += 4)
    order.append({first, first + 2, first + 1, first + 3});
  bytes.value = mlir::vector::ShuffleOp::create(b, bytes.value, bytes.value, order);
  return regroup(bytes.convert<mlir::arith::ExtUIOp>(b.getI16Type()), b.getI64Type());
}

constexpr Conversion kOfRows[] = {
    {Own, BF16, {"avx512bf16", {8, 16}}, roundNatively}, {Own, BF16, {}, roundBits}, {U8, I16, {}, widenUnsigned, 2}};
constexpr Conversion kOfColumns[] = {
    {BF16, Own, {}, widenHalf, 2}, {F16, Own, {}, widenFloat16, 1, 2}, {I8, I16, {}, widenBytes, 2}};
/// Puts rows at even distances, with their taps in a line.
constexpr Conversion kCopyOfRows{U8, U8, {}, [](Lanes words, int64_t) { return words; }};

const Conversion *find(ArrayRef<Conversion> table, Format from, Format to, const Target &target, int64_t width) {
  const Conversion *found = llvm::find_if(table, [&](const Conversion &each) {
    return each.from == from && each.to == to && each.availability.includes(target, width);
  });
  return found == table.end() ? nullptr : found;
}

/// Here the weights are the unsigned side. Expanded, they would give other sums than the op's own.
bool takesCodes(const Dot &dot, int64_t bits) {
  return !dot.unit && !dot.needsBoundedWeights() && (dot.left == U8 || dot.left == (bits == 8 ? I16 : U4));
}

/// A matrix unit reads whole squares of packed panels, and rows that a block has staged.
bool suitsUnit(const StoredProduct &p, const Dot &dot) {
  return isConstantParameter(p.weights) && dot.right == p.rightFormat && mod(p.depth, dot.unit->side) == 0 &&
         provablyLessEqual(1, p.steps()) && !findStencilAfterConv(p.op->getParentOfType<mlir::func::FuncOp>());
}

} // namespace

const Conversion *conversionOfRows(Format from, Format to, const Target &target, int64_t width) {
  return find(kOfRows, from, to, target, width);
}

bool multipliesCodes(const StoredProduct &p) {
  auto unpack = p.weights.getDefiningOp<graph::UnpackOp>();
  graph::EncodingAttr rows = lhsEncodingOf(p.op);
  return unpack && !unpack.getEncoding().getLevels() && rows && rows.getBlock() == unpack.getEncoding().getBlock();
}

SmallVector<Method> methodsFor(const StoredProduct &p, const Target &target, int64_t width) {
  auto unpack = isa<graph::MatmulOp>(p.op) ? p.weights.getDefiningOp<graph::UnpackOp>() : nullptr;
  SmallVector<Method> methods;
  for (const Dot *dot : allDots()) {
    if (!dot->availability.includes(target, width))
      continue;
    if (multipliesCodes(p)) {
      if (takesCodes(*dot, unpack.getEncoding().getBits()))
        methods.push_back({dot, Packing::None});
      continue;
    }
    // Floats are rounded only where the op allows it.
    bool mayConvert = p.leftFormat != Own || lhsEncodingOf(p.op);
    const Conversion *ofRows = mayConvert ? conversionOfRows(p.leftFormat, dot->left, target, width) : nullptr,
                     *ofColumns = find(kOfColumns, p.rightFormat, dot->right, target, width);
    if ((dot->left != p.leftFormat && !ofRows) || (dot->right != p.rightFormat && !ofColumns))
      continue;
    auto addIf = [&](bool isLegal, Packing packing, Staging staging = Staging::Neither) {
      if (isLegal)
        methods.push_back({dot, packing, staging, ofRows, ofColumns});
    };
    if (dot->unit) {
      ofRows = ofRows ? ofRows : &kCopyOfRows;
      addIf(suitsUnit(p, *dot), Packing::Constant, Staging::Rows);
      continue;
    }
    if (dot->needsBoundedWeights()) {
      addIf(dot->shortSteps <= p.shortSteps, Packing::Constant);
      continue;
    }
    bool isConstant = isConstantParameter(p.weights);
    addIf(unpack != nullptr, Packing::None);
    addIf(isConstant && ofColumns, Packing::Constant, Staging::Weights);
    addIf(isConstant && !ofColumns && ofRows, Packing::Constant, Staging::Rows);
    addIf(isConstant && !ofRows, Packing::Constant);
    addIf(!ofRows && !ofColumns, Packing::Scratch);
    addIf(!ofRows && !ofColumns, Packing::Kept);
  }
  return methods;
}

Method methodFor(const StoredProduct &p, const Target &target, const CompilationInfo &info) {
  SmallVector<Method> methods = methodsFor(p, target, info.translation.vectorWidth);
  auto keep = [&](const std::string &field, const std::string &wanted, auto wordOf) {
    auto words = llvm::map_to_vector(methods, wordOf);
    llvm::sort(words);
    llvm::erase_if(methods, [&](const Method &each) { return wordOf(each) != wanted; });
    if (methods.empty())
      throw CompileError("illegal compilation_info: on " + target.name + " this product needs " + field + " = " +
                         llvm::join(words.begin(), llvm::unique(words), " or ") + ", not " + wanted);
  };
  keep("packing", wordFor(info.lowering.packing), [](const Method &each) { return wordFor(each.packing); });
  keep("widening", wordFor(info.lowering.staging), [](const Method &each) { return wordFor(each.staging); });
  if (!info.lowering.dot.empty())
    keep("dot", info.lowering.dot, [](const Method &each) { return each.dot->name.str(); });
  return methods.front();
}

} // namespace pliant::cpu
