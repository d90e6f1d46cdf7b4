#include "compiler/backend/cpu/emit/Kernel.h"

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Recurrence.h"
#include "compiler/ir/Functions.h"
#include "runtime/format/KernelAbi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::cpu {

constexpr int64_t kPreparedWord = offsetof(format::KernelStatus, prepared) / sizeof(int64_t);

Kernel::Kernel(mlir::func::FuncOp function, const CompilationInfo &info, Target target, ArrayRef<Dim> symbols,
               mlir::ImplicitLocOpBuilder &builder)
    : function(function), info(info), config(info.lowering), target(std::move(target)),
      emit(builder, info.translation.vectorWidth), result(resultOf(function)) {
  auto arguments = builder.getBlock()->getArguments();
  Buffer sizes{arguments[1], builder.getI64Type(), true};
  pointers = arguments[0];
  begin = arguments[2];
  end = arguments[3];
  scratch = arguments[4];
  status = arguments[5];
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

Buffer Kernel::allocateZeros(Type element, Dim elements) {
  Buffer zeros = allocate(element, roundUp(elements, emit.width));
  emit.loop(ceilDiv(elements, emit.width),
            [&](Dim vector) { emit.storeVector(zeros, vector * emit.width, emit.zero(element)); });
  return zeros;
}

void Kernel::prepareOnce(Dim key, llvm::function_ref<void()> fill) {
  auto prepare = [&] {
    fill();
    markPrepared(key);
  };
  emit.when(isPrepared(key), [] {}, prepare);
}

Value Kernel::isPrepared(Dim key) {
  Value mark = emit.load({status, emit.b.getI64Type()}, kPreparedWord);
  return mlir::arith::CmpIOp::create(emit.b, mlir::arith::CmpIPredicate::eq, mark, emit.evaluate(key + 1));
}

void Kernel::markPrepared(Dim key) { emit.store({status, emit.b.getI64Type()}, kPreparedWord, emit.evaluate(key + 1)); }

Buffer Kernel::bufferOf(Value tensor) {
  auto [entry, isNew] = buffers.try_emplace(tensor);
  if (isNew) {
    auto b = mlir::ImplicitLocOpBuilder::atBlockBegin(emit.b.getLoc(), pointers.getParentBlock());
    Type pointer = pointers.getType();
    Value slot = mlir::LLVM::GEPOp::create(b, pointer, pointer, pointers,
                                           ArrayRef<mlir::LLVM::GEPArg>(static_cast<int32_t>(used.size())));
    auto parameter = dyn_cast<mlir::BlockArgument>(tensor);
    entry->second = {mlir::LLVM::LoadOp::create(b, pointer, slot), elementOf(tensor), parameter != nullptr};
    used.push_back(parameter ? parameter.getArgNumber() : countTensorParameters(function));
  }
  return entry->second;
}

void Kernel::prefetch(Value tensor, ArrayRef<Dim> index) {
  for (auto &[source, accesses] : collectAccesses({tensor, Index(index)}))
    if (const Access &only = accesses[0];
        isa<mlir::BlockArgument>(source) && accesses.size() == 1 && !only.repeated && !only.conditional && !only.nested)
      emit.prefetch(emit.at(bufferOf(source), offsetOf(only.index, shapeOf(source))), 0);
}

void Kernel::prefetchAfter(Value anchor, ArrayRef<Dim> index) {
  Index place = indexAfterEpilogue(anchor, result, index);
  auto [buffer, offset] = placeOf(place);
  emit.prefetch(emit.at(buffer, offset), 0, /*level=*/1);
  for (auto &[source, accesses] : collectAccesses({result, place}, anchor.getDefiningOp()))
    if (const Access &only = accesses[0]; isa<mlir::BlockArgument>(source) && !only.conditional && !only.nested &&
                                          typeOf(source).getNumElements() == typeOf(result).getNumElements() &&
                                          isa<graph::MapOp, graph::ReshapeOp>(*source.user_begin()))
      emit.prefetch(emit.at(bufferOf(source), offsetOf(only.index, shapeOf(source))), 0, /*level=*/1);
}

std::pair<Buffer, Dim> Kernel::placeOf(ArrayRef<Dim> index) {
  return {bufferOf(returnedBy(function)), returnedOffset(function, index)};
}

void Kernel::finish(ArrayRef<Dim> index) {
  auto [buffer, offset] = placeOf(index);
  emit.store(buffer, offset, element(result, index));
}

void Kernel::finishFrom(Value anchor, ArrayRef<Dim> index, Reader reader) {
  Emitter::Scope scope(emit);
  redirect(anchor, std::move(reader));
  finish(indexAfterEpilogue(anchor, result, index));
}

Dim Kernel::cyclesFor(Dim elements) const {
  int64_t perVector = 2 * std::ssize(used);
  for (graph::MapOp map : mlir::func::FuncOp(function).getOps<graph::MapOp>())
    perVector += graph::isCostly(map.getFunction()) ? 8 : 1;
  return floorDiv(elements * perVector, emit.width);
}

Launchable emitKernel(const Job &job, Launch (*generate)(Kernel &)) {
  mlir::ModuleOp code = job.code;
  auto b = mlir::ImplicitLocOpBuilder::atBlockEnd(mlir::UnknownLoc::get(code.getContext()), code.getBody());
  Type pointer = b.getType<mlir::LLVM::LLVMPointerType>(), i64 = b.getI64Type();
  auto entry =
      mlir::func::FuncOp::create(b, job.entry, b.getFunctionType({pointer, pointer, i64, i64, pointer, pointer}, {}));
  entry.setArgAttr(4, mlir::LLVM::LLVMDialect::getNoAliasAttrName(), b.getUnitAttr());
  b.setInsertionPointToStart(entry.addEntryBlock());
  Shape symbols = symbolsTakenBy(job.function);
  Kernel kernel(job.function, job.info, findTarget(job.target), symbols, b);
  auto [tasks, cycles] = generate(kernel);
  mlir::func::ReturnOp::create(b);
  // The runtime gives a launch a thread for every few thousand cycles.
  constexpr int64_t kWorthSharing = 1 << 20;
  ThreadSplit split = job.info.translation.threadSplit;
  return {.entry = job.entry,
          .tasks = tasks,
          .cycles = split == ThreadSplit::None  ? 0
                    : split == ThreadSplit::All ? max(cycles, kWorthSharing)
                                                : cycles,
          .scratch = kernel.scratchBytes(),
          .buffers = llvm::to_vector(kernel.usedBuffers()),
          .sizes = symbols};
}

Operation *findProduct(mlir::func::FuncOp function) {
  Operation *anchor = findAnchor(function);
  auto loop = llvm::dyn_cast_if_present<graph::WhileOp>(anchor);
  mlir::Block &block = loop ? *loop.getBody() : function.front();
  auto found = llvm::find_if(block, llvm::IsaPred<graph::MatmulOp, graph::ConvOp>);
  return found == block.end() || isa<graph::AttentionOp>(anchor) ? nullptr : &*found;
}

} // namespace pliant::cpu
