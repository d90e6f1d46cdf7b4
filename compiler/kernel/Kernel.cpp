#include "compiler/kernel/Kernel.h"

#include "compiler/ir/Functions.h"
#include "compiler/kernel/Arithmetic.h"
#include "runtime/format/KernelAbi.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace pliant::kernel {

Kernel::Kernel(mlir::func::FuncOp function, const CompilationInfo &info, ArrayRef<Dim> symbols,
               mlir::ImplicitLocOpBuilder &builder)
    : function(function), config(info.lowering), emit(builder, info.translation.vectorWidth),
      result(resultOf(function)) {
  auto arguments = builder.getBlock()->getArguments();
  Buffer pointers{arguments[0], builder.getI64Type(), true}, sizes{arguments[1], builder.getI64Type(), true};
  begin = arguments[2];
  end = arguments[3];
  scratch = arguments[4];
  status = arguments[5];
  auto addBuffer = [&](Value tensor, bool readOnly) {
    Value slot = emit.at(pointers, std::ssize(buffers)).pointer;
    buffers.push_back({mlir::LLVM::LoadOp::create(builder, slot.getType(), slot), elementOf(tensor), readOnly});
  };
  for (Value parameter : function.getArguments())
    if (isa<graph::TensorType>(parameter.getType()))
      addBuffer(parameter, true);
  addBuffer(result, false);
  for (auto [position, symbol] : llvm::enumerate(symbols))
    emit.define(symbol, emit.load(sizes, static_cast<int64_t>(position)));
}

Dim Kernel::forEachTask(ArrayRef<Dim> space, llvm::function_ref<void(Index)> body) {
  Dim tasks = product(space), unbounded = Range().most;
  emit.loop(emit.nameIndex(begin, unbounded), emit.nameIndex(end, unbounded), tasks, [&](Dim task) {
    Index index = indexAt(task, space);
    for (auto [position, extent] : llvm::zip(index, space))
      position = emit.nameIndex(position, extent);
    body(index);
  });
  return tasks;
}

Buffer Kernel::allocate(Type element, Dim elements) {
  Value pointer = emit.at({scratch, emit.b.getI8Type()}, scratchUsed).pointer;
  scratchUsed = scratchUsed + roundUp(graph::TensorType::get(element, elements).getBytes(), format::kBufferAlignment);
  return {pointer, element};
}

void Kernel::finish(ArrayRef<Dim> index) {
  emit.store(buffers.back(), offsetOf(index, shapeOf(result)), element(result, index));
}

void Kernel::finishFrom(Value anchor, ArrayRef<Dim> index, Value value) {
  // Fusion made sure that every path from the anchor moves an element to the same place.
  Index target(index);
  for (Value step = anchor; step != result; step = step.user_begin()->getResult(0))
    target = resultIndex(*step.user_begin(), target);
  Emitter::Scope scope(emit);
  redirect(anchor, [value](ArrayRef<Dim>) { return value; });
  finish(target);
}

Dim Kernel::cyclesFor(Dim elements) const {
  int64_t perVector = 2 * std::ssize(buffers);
  for (graph::MapOp map : mlir::func::FuncOp(function).getOps<graph::MapOp>())
    perVector += graph::isCostly(map.getFunction()) ? 8 : 1;
  return floorDiv(elements * perVector, emit.width);
}

Value multiplyAdd(Emitter &emit, Type element, Value a, Value x, Value total) {
  if (element.isFloat())
    return mlir::math::FmaOp::create(emit.b, a, x, total);
  return emitCombine(emit.b, graph::Combiner::Sum, element, total,
                     emitCombine(emit.b, graph::Combiner::Product, element, a, x));
}

Operation *findAnchor(mlir::func::FuncOp function) {
  for (Operation &op : function.front())
    if (isa<graph::MatmulOp, graph::ConvOp, graph::ScanOp, graph::CompactOp>(op))
      return &op;
  return nullptr;
}

} // namespace pliant::kernel
