// How a Kernel computes one element of each kind of op.
#include "compiler/analysis/Positions.h"
#include "compiler/backend/gpu/emit/Kernel.h"
#include "compiler/backend/gpu/emit/Sums.h"
#include "compiler/support/Error.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant::gpu {

Dim stepsOf(Operation *product) {
  ArrayRef<Dim> right = shapeOf(product->getOperand(1));
  return isa<graph::ConvOp>(product) ? pliant::product(right.drop_back()) : right.end()[-2];
}

Text multiplyAdd(Type element, const Text &a, const Text &b, const Text &total) {
  if (element.isFloat())
    return "fma(" + a + ", " + b + ", " + total + ")";
  return "(u64)" + a + " * (u64)" + b + " + (u64)" + total;
}

Text Kernel::element(Value tensor, ArrayRef<Dim> index) {
  if (auto found = redirected.find(tensor); found != redirected.end())
    return found->second;
  Element key{tensor, Index(index)};
  Text value = code.recall(key);
  if (!value.empty())
    return value;
  if (Operation *op = tensor.getDefiningOp()) {
    value = compute(op, index);
  } else {
    Text buffer = bufferOf(tensor), offset = code.index(offsetOf(index, shapeOf(tensor)));
    value = code.let(typeName(elementOf(tensor)),
                     buffer + "[" + offset + "]" + (elementOf(tensor).isInteger(1) ? " != 0" : ""));
  }
  code.remember(key, value);
  return value;
}

Text Kernel::elementOrZero(Value tensor, ArrayRef<Dim> index) {
  auto read = [&](const Index &inside) { return element(tensor, inside); };
  return code.readOrZero(typeName(elementOf(tensor)), index, shapeOf(tensor), read);
}

Text Kernel::compute(Operation *op, ArrayRef<Dim> index) {
  if (isView(op))
    return element(op->getOperand(0), operandIndex(op->getOpOperand(0), index));
  Type type = elementOf(op->getResult(0)), i64 = mlir::IntegerType::get(op->getContext(), 64);
  Text name = typeName(type);
  return llvm::TypeSwitch<Operation *, Text>(op)
      .Case([&](graph::MapOp map) {
        auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value input) { return element(input, index); });
        return code.let(name, applyFunction(map.getFunction(), elementOf(map.getInputs().back()), type, inputs));
      })
      .Case([&](graph::ConstantOp constant) {
        auto dense = dyn_cast<mlir::DenseElementsAttr>(constant.getValue());
        if (!dense || dense.size() != 1)
          throw CompileError("a constant in an outlined function must be one dense element");
        return code.let(name, literal(*dense.value_begin<mlir::TypedAttr>()));
      })
      .Case([&](graph::IotaOp iota) {
        return code.let(name, applyFunction(graph::Function::Cast, i64, type, code.index(index[iota.getAxis()])));
      })
      .Case([&](graph::DimsOp list) {
        return code.let(name, applyFunction(graph::Function::Cast, i64, type, dims(list, index)));
      })
      .Case([&](graph::PadOp pad) {
        Text value = code.variable(name);
        code.whenInside(
            operandIndex(pad.getInputMutable(), index), shapeOf(pad.getInput()),
            [&](const Index &source) { code.assign(value, element(pad.getInput(), source)); },
            [&] { code.assign(value, element(pad.getFill(), {})); });
        return value;
      })
      .Case([&](graph::ConcatOp joined) {
        Text value = code.variable(name);
        concat(value, op->getOpOperands(), joined.getAxis(), index);
        return value;
      })
      .Case([&](graph::GatherOp gather) {
        Text value = code.variable(name, "0");
        locate(op, gather.getIndices(), gather.getSources(), index,
               [&](const Index &source) { code.assign(value, element(gather.getInput(), source)); });
        return value;
      })
      .Case([&](graph::ReduceOp reduced) { return reduce(reduced, index); })
      .Case([&](graph::WindowOp windowed) { return window(windowed, index); })
      .Case<graph::MatmulOp, graph::ConvOp>([&](Operation *) { return sumOfProducts(op, index); })
      .Default([&](Operation *) -> Text {
        throw CompileError(op->getName().getStringRef().str() + " cannot be computed inside this kernel");
      });
}

Text Kernel::dims(graph::DimsOp op, ArrayRef<Dim> index) {
  Text offset = code.index(offsetOf(index, shapeOf(op))), choice;
  for (auto [position, dim] : llvm::enumerate(op.getValues()))
    choice += offset + " == " + std::to_string(position) + " ? " +
              (dim.constant() ? literal(mlir::Builder(op).getI64IntegerAttr(*dim.constant())) : code.size(dim)) + " : ";
  return code.let("i64", choice + "0");
}

void Kernel::concat(const Text &value, llvm::MutableArrayRef<mlir::OpOperand> parts, int64_t axis,
                    ArrayRef<Dim> index) {
  if (parts.size() == 1) {
    Index source = operandIndex(parts[0], index);
    source[axis] = code.name(code.index(source[axis]), shapeOf(parts[0].get())[axis]);
    return code.assign(value, element(parts[0].get(), source));
  }
  auto earlier = parts.take_front(parts.size() / 2), later = parts.drop_front(parts.size() / 2);
  code.when(
      code.index(operandIndex(later[0], index)[axis]) + " >= 0", [&] { concat(value, later, axis, index); },
      [&] { concat(value, earlier, axis, index); });
}

void Kernel::locate(Operation *op, mlir::ValueRange indices, ArrayRef<int64_t> sources, ArrayRef<Dim> index,
                    llvm::function_ref<void(const Index &)> body) {
  SmallVector<Operation *> sites = faultSites(function);
  Text site = std::to_string(llvm::find(sites, op) - sites.begin());
  std::function<void(Index, mlir::ValueRange)> descend = [&](Index source, mlir::ValueRange left) {
    while (source.size() < sources.size() && sources[source.size()] >= 0)
      source.push_back(index[sources[source.size()]]);
    if (source.size() == sources.size())
      return body(source);
    Dim extent = shapeOf(op->getOperand(0))[source.size()];
    Text given = code.let("i64", element(left[0], index)), size = code.index(extent), position = given;
    if (!elementOf(left[0]).isUnsignedInteger())
      position = code.let("i64", given + " < 0 ? " + given + " + " + size + " : " + given);
    auto inside = [&] {
      source.push_back(code.name(position, extent));
      descend(source, left.drop_front());
    };
    code.when("(u64)" + position + " < (u64)" + size, inside, [&] {
      if (!movesPositions(op))
        code.line("report_fault((GLOBAL i64 *)ADDRESS(status), number, " + site + ", " + given + ", " + size + ");");
    });
  };
  descend({}, indices);
}

Text Kernel::reduce(graph::ReduceOp op, ArrayRef<Dim> index) {
  Type type = elementOf(op);
  Shape sizes = llvm::map_to_vector(op.getAxes(), [&](int64_t axis) { return shapeOf(op.getInput())[axis]; });
  return combineNest(code, op.getCombiner(), type, sizes, [&](const Index &inner, const Text &total) {
    Index source(index);
    for (auto [axis, position] : llvm::zip_equal(op.getAxes(), inner))
      source[axis] = position;
    code.assign(total, combine(op.getCombiner(), type, total, element(op.getInput(), source)));
  });
}

Text Kernel::window(graph::WindowOp op, ArrayRef<Dim> index) {
  Type type = elementOf(op);
  return combineNest(code, op.getCombiner(), type, Shape(op.getSizes()), [&](const Index &tap, const Text &total) {
    Index source;
    for (size_t axis = 0; axis < index.size(); ++axis)
      source.push_back(index[axis] * op.getStrides()[axis] + tap[axis] * op.getDilations()[axis] - op.getLow()[axis]);
    code.whenInside(source, shapeOf(op.getInput()), [&](const Index &inside) {
      code.assign(total, combine(op.getCombiner(), type, total, element(op.getInput(), inside)));
    });
  });
}

Text Kernel::leftFactor(Operation *product, ArrayRef<Dim> index, Dim step) {
  Index source(index);
  auto conv = dyn_cast<graph::ConvOp>(product);
  if (!conv) {
    source.back() = step;
    return element(product->getOperand(0), source);
  }
  ArrayRef<Dim> filter = shapeOf(conv.getFilter());
  Index tap = indexAt(step, filter.drop_back());
  for (auto [axis, stride, dilation, low] : llvm::enumerate(conv.getStrides(), conv.getDilations(), conv.getLow()))
    source[axis + 1] = index[axis + 1] * stride + tap[axis] * dilation - low;
  auto groups = static_cast<int64_t>(conv.getGroups());
  Dim group = groups == 1 ? 0 : floorDiv(index.back(), floorDiv(filter.back(), groups));
  source.back() = group * filter.end()[-2] + tap.back();
  return elementOrZero(conv.getInput(), source);
}

Text Kernel::rightFactor(Operation *product, ArrayRef<Dim> index, Dim step) {
  Value right = product->getOperand(1);
  Index source(index.drop_back(2));
  source.push_back(step);
  if (isa<graph::ConvOp>(product))
    source = indexAt(step, shapeOf(right).drop_back());
  source.push_back(index.back());
  return element(right, source);
}

Text Kernel::sumOfProducts(Operation *op, ArrayRef<Dim> index) {
  Type type = elementOf(op->getResult(0));
  Shape steps = isa<graph::ConvOp>(op) ? Shape(shapeOf(op->getOperand(1)).drop_back()) : Shape{stepsOf(op)};
  return combineNest(code, graph::Combiner::Sum, type, steps, [&](const Index &step, const Text &total) {
    Text left = leftFactor(op, index, offsetOf(step, steps));
    code.assign(total, multiplyAdd(type, left, rightFactor(op, index, offsetOf(step, steps)), total));
  });
}

} // namespace pliant::gpu
