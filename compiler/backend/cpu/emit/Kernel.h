// One variant of an outlined function while it is being generated: its buffers, and the elements of its tensors.
#pragma once

#include "compiler/backend/Generator.h"
#include "compiler/backend/cpu/emit/Emitter.h"

namespace pliant::cpu {

/// What the host program must know to launch a variant.
struct Launch {
  Dim tasks, cycles;
};

class Kernel {
public:
  /// `builder` is at the start of a function with the arguments of format::Kernel, which takes `symbols`.
  Kernel(mlir::func::FuncOp function, const CompilationInfo &info, Target target, ArrayRef<Dim> symbols,
         mlir::ImplicitLocOpBuilder &builder);

  /// Loops over the caller's share of the tasks, one for each index of `space`. Returns how many there are in all.
  Dim forEachTask(ArrayRef<Dim> space, llvm::function_ref<void(Index)> body);
  /// Reserves aligned scratch for the whole kernel.
  Buffer allocate(Type element, Dim elements);
  Buffer allocateZeros(Type element, Dim elements);
  /// Runs `fill`, unless the last time that this thread ran it in this launch was for the same non-negative `key`.
  void prepareOnce(Dim key, llvm::function_ref<void()> fill);
  Value isPrepared(Dim key);
  void markPrepared(Dim key);
  Dim scratchBytes() const { return scratchUsed; }
  /// Of a parameter or the returned value. The code takes only those that it asks for.
  Buffer bufferOf(Value tensor);
  /// The same, with its bytes taken as i32.
  Buffer wordsOf(Value tensor) { return asWords(bufferOf(tensor)); }
  /// Their positions among the tensor parameters, in the order in which the code takes them. The result comes last
  /// there.
  ArrayRef<int64_t> usedBuffers() const { return used; }

  /// Computes an element from the parameters, inlining every op on the way.
  Value element(Value tensor, ArrayRef<Dim> index);
  /// Asks for the lines of the parameters that only this element reads.
  void prefetch(Value tensor, ArrayRef<Dim> index);
  /// Likewise for what the maps after `anchor` read and write for this element of it.
  void prefetchAfter(Value anchor, ArrayRef<Dim> index);
  /// The element of its input that a gather or scatter means at `index`, and whether that exists; if not, the fault
  /// has been reported.
  std::pair<Index, Value> locate(Operation *op, ValueRange indices, ArrayRef<int64_t> sources, ArrayRef<Dim> index);
  using Reader = std::function<Value(ArrayRef<Dim>)>;
  /// From now on, `tensor` is read through `reader` and not computed.
  void redirect(Value tensor, Reader reader) { readers[tensor] = std::move(reader); }
  /// Where an element of the result goes: a buffer and an offset.
  std::pair<Buffer, Dim> placeOf(ArrayRef<Dim> index);
  /// Computes an element of the result and stores it.
  void finish(ArrayRef<Dim> index);
  /// The same for the one element of the result that an element of `anchor` feeds, given that element's value.
  void finishFrom(Value anchor, ArrayRef<Dim> index, Value value) {
    finishFrom(anchor, index, [value](ArrayRef<Dim>) { return value; });
  }
  void finishFrom(Value anchor, ArrayRef<Dim> index, Reader reader);

  /// Roughly the cycles that the inlined ops take for this many elements of the result.
  Dim cyclesFor(Dim elements) const;

  mlir::func::FuncOp function;
  const CompilationInfo &info;
  const LoweringConfig &config;
  const Target target;
  Emitter emit;
  Value result;

private:
  Value compute(Operation *op, ArrayRef<Dim> index);
  Value operand(mlir::OpOperand &use, ArrayRef<Dim> index) { return element(use.get(), operandIndex(use, index)); }
  Value fromInteger(Value value, Type element);
  Value dims(graph::DimsOp op, ArrayRef<Dim> index);
  Value concat(llvm::MutableArrayRef<mlir::OpOperand> parts, int64_t axis, ArrayRef<Dim> index);
  Value unpack(graph::UnpackOp op, ArrayRef<Dim> index);
  Value gather(graph::GatherOp op, ArrayRef<Dim> index);
  void reportFault(Operation *op, Value faulty, Value position, Dim extent);
  Value reduce(graph::ReduceOp op, ArrayRef<Dim> index);
  Value window(graph::WindowOp op, ArrayRef<Dim> index);

  SmallVector<int64_t> used;
  llvm::DenseMap<Value, Buffer> buffers;
  Value pointers, begin, end, scratch, status;
  Dim scratchUsed;
  llvm::DenseMap<Value, Reader> readers;
};

/// `Generator::emit`, for a generator that writes the body of a Kernel.
Launchable emitKernel(const Job &job, Launch (*generate)(Kernel &));
template <auto Generate>
Launchable emitWith(const Job &job) {
  return emitKernel(job, Generate);
}

/// The matmul or convolution that comes first, whose weights can be packed. Null if there is none, and in attention.
Operation *findProduct(mlir::func::FuncOp function);

} // namespace pliant::cpu
