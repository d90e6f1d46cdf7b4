// How a Kernel computes one element, or one vector of them, of each kind of op.
#include "compiler/analysis/Bytes.h"
#include "compiler/analysis/Positions.h"
#include "compiler/backend/cpu/emit/Arithmetic.h"
#include "compiler/backend/cpu/emit/Codes.h"
#include "compiler/backend/cpu/emit/Kernel.h"
#include "compiler/backend/cpu/emit/Narrowing.h"
#include "compiler/backend/cpu/emit/Pages.h"
#include "compiler/backend/cpu/emit/Sums.h"
#include "compiler/ir/Encoding.h"
#include "compiler/support/Error.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant::cpu {
namespace {

namespace arith = mlir::arith;
using Predicate = arith::CmpIPredicate;

Value scalarConstant(mlir::ImplicitLocOpBuilder &b, graph::ConstantOp op) {
  auto dense = dyn_cast<mlir::DenseElementsAttr>(op.getValue());
  if (!dense || dense.size() != 1)
    throw CompileError("a constant in an outlined function must be one dense element");
  auto value = *dense.value_begin<mlir::TypedAttr>();
  if (auto integer = dyn_cast<mlir::IntegerAttr>(value))
    value = b.getIntegerAttr(registerType(elementOf(op)), integer.getValue());
  return arith::ConstantOp::create(b, value);
}

/// Whether it goes from sums of bytes to their next codes, or multiplies rows that `graph.encode` has rounded. Those
/// are the only bytes that a product reads through a slice.
bool isCoarse(mlir::func::FuncOp function) {
  Operation *anchor = findAnchor(function);
  return elementOf(resultOf(function)).isInteger(8)
             ? sumsCodes(anchor)
             : llvm::isa_and_present<graph::MatmulOp>(anchor) && isByteProduct(anchor) &&
                   isView(underlying(anchor->getOperand(0)).getDefiningOp());
}

/// In such a kernel, a product that is only added to something is not rounded first.
graph::MapOp productToFuse(mlir::func::FuncOp function, graph::MapOp sum) {
  auto product = sum.getInputs()[0].getDefiningOp<graph::MapOp>();
  return sum.getFunction() == graph::Function::Add && product && product.getFunction() == graph::Function::Mul &&
                 product->hasOneUse() && elementOf(sum).isF32() && isCoarse(function)
             ? product
             : nullptr;
}

Value combineLanes(Emitter &emit, graph::Combiner combiner, Type element, Value vector) {
  return emit.foldLanes(vector, [&](Value a, Value x) { return emitCombine(emit.b, combiner, element, {a, x}); });
}

} // namespace

Value Kernel::element(Value tensor, ArrayRef<Dim> index) {
  Element key{tensor, Index(index)};
  if (Value known = emit.recall(key))
    return known;
  Value value;
  if (auto reader = readers.find(tensor); reader != readers.end())
    value = reader->second(index);
  else if (Operation *op = tensor.getDefiningOp())
    value = compute(op, index);
  else
    value = emit.load(bufferOf(tensor), offsetOf(index, shapeOf(tensor)));
  emit.remember(key, value);
  return value;
}

Value Kernel::compute(Operation *op, ArrayRef<Dim> index) {
  if (isView(op))
    return operand(op->getOpOperand(0), index);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](graph::MapOp map) {
        auto elementsOf = [&](ValueRange tensors) {
          return llvm::map_to_vector(tensors, [&](Value input) { return element(input, index); });
        };
        if (Value codes = emitSaturatedCodes(*this, map, index))
          return codes;
        if (graph::MapOp product = productToFuse(function, map)) {
          Values all = emit.alike(elementsOf({product.getInputs()[0], product.getInputs()[1], map.getInputs()[1]}));
          return mlir::math::FmaOp::create(emit.b, all[0], all[1], all[2]).getResult();
        }
        Values inputs = elementsOf(map.getInputs());
        return emitFunction(emit.b, map.getFunction(), elementOf(map.getInputs().back()), elementOf(map),
                            emit.alike(inputs));
      })
      .Case([&](graph::ConstantOp constant) { return scalarConstant(emit.b, constant); })
      .Case([&](graph::IotaOp iota) { return fromInteger(emit.evaluate(index[iota.getAxis()]), elementOf(iota)); })
      .Case([&](graph::DimsOp list) { return dims(list, index); })
      .Case([&](graph::PadOp pad) {
        Index source = operandIndex(pad.getInputMutable(), index);
        return emit.branch(
            emit.isInside(source, shapeOf(pad.getInput())), [&] { return Values{element(pad.getInput(), source)}; },
            [&] { return Values{element(pad.getFill(), {})}; })[0];
      })
      .Case([&](graph::ConcatOp joined) { return concat(op->getOpOperands(), joined.getAxis(), index); })
      .Case([&](graph::UnpackOp coded) { return unpack(coded, index); })
      .Case([&](graph::PagesOp pages) {
        auto [buffer, offset] = placeInPages(*this, pages, index);
        return emit.load(buffer, offset);
      })
      .Case([&](graph::GatherOp gathered) { return gather(gathered, index); })
      .Case([&](graph::ReduceOp reduced) { return reduce(reduced, index); })
      .Case([&](graph::WindowOp windowed) { return window(windowed, index); })
      .Default([&](Operation *) -> Value {
        throw CompileError(op->getName().getStringRef().str() + " cannot be computed inside this kernel");
      });
}

Value Kernel::fromInteger(Value value, Type element) {
  return emitFunction(emit.b, graph::Function::Cast, emit.b.getI64Type(), element, value);
}

Value Kernel::dims(graph::DimsOp op, ArrayRef<Dim> index) {
  Dim offset = offsetOf(index, shapeOf(op));
  Value value = emit.constant(0);
  for (auto [position, dim] : llvm::enumerate(op.getValues()))
    value = emit.select(emit.isNonNegative(offset - static_cast<int64_t>(position)), emit.evaluate(dim), value);
  return fromInteger(value, elementOf(op));
}

/// `index` counts from the first of `parts`.
Value Kernel::concat(llvm::MutableArrayRef<mlir::OpOperand> parts, int64_t axis, ArrayRef<Dim> index) {
  if (parts.size() == 1)
    return element(parts[0].get(), index);
  auto earlier = parts.take_front(parts.size() / 2), later = parts.drop_front(parts.size() / 2);
  Dim length = 0;
  for (mlir::OpOperand &part : earlier)
    length = length + shapeOf(part.get())[axis];
  // As a formula it would be computed again for each later part, and the code would grow with the square of their
  // number.
  if (constexpr size_t kFewTerms = 3; length.terms().size() > kFewTerms)
    length = emit.nameIndex(length, kAnySize.most + 1);
  Index past(index);
  past[axis] = past[axis] - length;
  if (provablyLessEqual(past[axis], -1))
    return concat(earlier, axis, index);
  return emit.branch(
      emit.isNonNegative(past[axis]), [&] { return Values{concat(later, axis, past)}; },
      [&] { return Values{concat(earlier, axis, index)}; })[0];
}

Value Kernel::unpack(graph::UnpackOp op, ArrayRef<Dim> index) {
  mlir::ImplicitLocOpBuilder &b = emit.b;
  Coding coding(op);
  Index byte = operandIndex(op.getCodesMutable(), index);
  Value word =
      emit.load(wordsOf(op.getCodes()), offsetOf(ArrayRef(byte).drop_back(), shapeOf(op.getCodes()).drop_back()));
  Value zero = op.getZeros()
                   ? operand(op->getOpOperand(2), index)
                   : arith::ConstantOp::create(b, b.getF32FloatAttr(static_cast<float>(op.getEncoding().getZero())));
  Values all = emit.alike({word, fromInteger(emit.evaluate(coding.shiftOf(index.end()[-2])), b.getI32Type()), zero,
                           operand(op.getScalesMutable(), index)});
  // As the feed that reads codes in place does, so that a row has the same bits in both.
  formula::Lanes scale{&b, all[3]}, offset = -formula::Lanes{&b, all[2]} * scale;
  return fma(valueOfCode(*this, op, {&b, arith::ShRUIOp::create(b, all[0], all[1])}), scale, offset).value;
}

std::pair<Index, Value> Kernel::locate(Operation *op, ValueRange indices, ArrayRef<int64_t> sources,
                                       ArrayRef<Dim> index) {
  mlir::ImplicitLocOpBuilder &b = emit.b;
  Index source;
  Value valid;
  auto next = indices.begin();
  for (auto [from, extent] : llvm::zip(sources, shapeOf(op->getOperand(0)))) {
    if (from >= 0) {
      source.push_back(index[from]);
      continue;
    }
    Type type = elementOf(*next);
    Value given = emitFunction(b, graph::Function::Cast, type, b.getI64Type(), element(*next++, index));
    Values numbers = emit.alike({given, emit.evaluate(extent), emit.constant(0)});
    Value size = numbers[1], position = given;
    if (!type.isUnsignedInteger())
      position = emit.select(arith::CmpIOp::create(b, Predicate::slt, given, numbers[2]),
                             arith::AddIOp::create(b, given, size), given);
    if (!movesPositions(op))
      reportFault(op, arith::CmpIOp::create(b, Predicate::uge, position, size), given, extent);
    valid = emit.both(valid, arith::CmpIOp::create(b, Predicate::ult, position, size));
    source.push_back(emit.nameIndex(position, extent));
  }
  return {source, valid};
}

Value Kernel::gather(graph::GatherOp op, ArrayRef<Dim> index) {
  auto [source, valid] = locate(op, op.getIndices(), op.getSources(), index);
  auto read = [&] { return Values{element(op.getInput(), source)}; };
  return emit.branch(valid, read, [&] { return Values{emit.zero(elementOf(op))}; })[0];
}

void Kernel::reportFault(Operation *op, Value faulty, Value position, Dim extent) {
  emit.when(faulty, [&] {
    Type i64 = emit.b.getI64Type();
    if (isVector(position)) {
      Value lowest = emitIdentity(emit.b, graph::Combiner::Max, i64);
      position = combineLanes(emit, graph::Combiner::Max, i64, emit.select(emit.mask(), position, lowest));
    }
    auto sites = faultSites(function);
    Values fields{emit.constant(llvm::find(sites, op) - sites.begin() + 1), position, emit.evaluate(extent)};
    for (auto [field, value] : llvm::enumerate(fields))
      emit.store({status, i64}, static_cast<int64_t>(field), value);
  });
}

Value Kernel::reduce(graph::ReduceOp op, ArrayRef<Dim> index) {
  Type type = elementOf(op);
  auto combine = [&](Value a, Value x) { return emitCombine(emit.b, op.getCombiner(), type, emit.alike({a, x})); };
  Shape extents = llvm::map_to_vector(op.getAxes(), [&](int64_t axis) { return shapeOf(op.getInput())[axis]; });
  auto input = [&](ArrayRef<Dim> inner) {
    Index source(index);
    for (auto [axis, position] : llvm::zip_equal(op.getAxes(), inner))
      source[axis] = position;
    return element(op.getInput(), source);
  };
  Value identity = emit.splat(emitIdentity(emit.b, op.getCombiner(), type));

  bool adds = op.getCombiner() == graph::Combiner::Sum;
  // Where the lanes already hold different results, each sums its own. Otherwise they share the last reduced axis.
  bool sharesLanes = emit.isUniform(index) && !extents.empty();

  auto overLanes = [&](Index inner) {
    Dim extent = extents.back();
    inner.emplace_back();
    auto step = [&](Dim last, ValueRange total) {
      inner.back() = last;
      return Values{emit.select(emit.mask(), combine(total[0], input(inner)), total[0])};
    };
    int64_t copies = config.registerTile[0];
    Values totals(copies, identity);
    totals = adds ? sumVectors(emit, extent, copies, totals, step)
                  : emit.vectorLoop(extent, 0, ceilDiv(extent, emit.width), copies, totals, step);
    // Of a dynamic length they come back rotated. Opposite ones pair up the same way after any rotation.
    while (!extent.constant() && totals.size() % 2 == 0) {
      size_t half = totals.size() / 2;
      for (size_t copy = 0; copy < half; ++copy)
        totals[copy] = combine(totals[copy], totals[copy + half]);
      totals.truncate(half);
    }
    for (size_t pair = 0; pair + 1 < totals.size(); pair += 2)
      totals.push_back(combine(totals[pair], totals[pair + 1]));
    return totals.back();
  };
  // Each axis has a sum of its own, which keeps the rounding of a large one small.
  std::function<Value(Index)> overRest = [&](Index inner) {
    if (inner.size() + sharesLanes == extents.size())
      return sharesLanes ? overLanes(inner) : input(inner);
    Dim extent = extents[inner.size()];
    inner.emplace_back();
    auto step = [&](Dim position, ValueRange total) {
      inner.back() = position;
      return Values{combine(total[0], overRest(inner))};
    };
    return adds ? sumLoop(emit, 0, extent, extent, identity, step)[0] : emit.loop(0, extent, extent, identity, step)[0];
  };
  Value total = overRest({});
  return sharesLanes ? combineLanes(emit, op.getCombiner(), type, total) : total;
}

Value Kernel::window(graph::WindowOp op, ArrayRef<Dim> index) {
  Value identity = emitIdentity(emit.b, op.getCombiner(), elementOf(op));
  Value start = emit.isUniform(index) ? identity : emit.splat(identity);
  auto step = [&](const Index &tap, ValueRange total) {
    Index source;
    for (size_t axis = 0; axis < index.size(); ++axis)
      source.push_back(index[axis] * op.getStrides()[axis] + tap[axis] * op.getDilations()[axis] - op.getLow()[axis]);
    auto combined = [&] {
      Values pair = emit.alike({total[0], element(op.getInput(), source)});
      return Values{emitCombine(emit.b, op.getCombiner(), elementOf(op), pair)};
    };
    return emit.branch(emit.isInside(source, shapeOf(op.getInput())), combined, [&] { return Values(total); });
  };
  Shape taps(op.getSizes());
  return op.getCombiner() == graph::Combiner::Sum ? sumNest(emit, taps, start, step)[0]
                                                  : emit.loopNest(taps, start, step)[0];
}

} // namespace pliant::cpu
