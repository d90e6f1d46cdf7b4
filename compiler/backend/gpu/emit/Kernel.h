// One variant of an outlined function while it is being written for an accelerator: its buffers, and the elements of
// its tensors.
#pragma once

#include "compiler/backend/Generator.h"
#include "compiler/backend/gpu/emit/Scalars.h"

namespace pliant::gpu {

/// How the host is to launch a variant.
struct Grid {
  Dim groups;
  Dim steps = 1;      ///< How the work of one group grows with the sizes. The runtime measures what a step takes.
  int64_t phases = 1; ///< The launches in a row. The code finds the number of each in `phase`.
};

class Kernel {
public:
  Kernel(mlir::func::FuncOp function, const CompilationInfo &info);

  /// Once the body is written. The source is a whole definition, with the parameters that runtime/device/Device.h
  /// lists. The last two sizes are as `DeviceKernel.divisible` says in runtime/format/artifact.fbs.
  Launchable launchable(const std::string &entry, const Grid &grid) const;

  /// This thread's workgroup, of so many.
  Dim group(Dim groups) { return code.name("(idx)first_group + (idx)GROUP", groups); }
  /// An array that the workgroup shares.
  Text allocateLocal(Type element, int64_t elements);
  /// An array in global memory. A kernel has at most one.
  Text allocateScratch(Type element, Dim elements);
  void barrier() { code.line("BARRIER();"); }

  /// Computes an element from the parameters, inlining every op on the way.
  Text element(Value tensor, ArrayRef<Dim> index);
  /// The same, or 0 outside the tensor.
  Text elementOrZero(Value tensor, ArrayRef<Dim> index);
  /// Of a matmul's or a convolution's operands, for one step of the sum behind an element of its result.
  Text leftFactor(Operation *product, ArrayRef<Dim> index, Dim step);
  Text rightFactor(Operation *product, ArrayRef<Dim> index, Dim step);
  /// Runs `body` on the element of its input that a gather or scatter means at `index`, or reports a fault.
  void locate(Operation *op, mlir::ValueRange indices, ArrayRef<int64_t> sources, ArrayRef<Dim> index,
              llvm::function_ref<void(const Index &)> body);
  /// From now on, every element of `tensor` is `value`.
  void redirect(Value tensor, const Text &value) { redirected[tensor] = value; }

  /// Where an element of the result goes, to be read or assigned.
  Text placeOf(ArrayRef<Dim> index);
  /// Computes an element of the result and stores it.
  void finish(ArrayRef<Dim> index);
  /// The same for the one element of the result that an element of `anchor` feeds, given that element's value.
  void finishFrom(Value anchor, ArrayRef<Dim> index, const Text &value);

  mlir::func::FuncOp function;
  const LoweringConfig &config;
  const int64_t threads;
  Value result;
  Code code;
  Dim thread; ///< Within its workgroup.

private:
  Text bufferOf(Value tensor);
  Text compute(Operation *op, ArrayRef<Dim> index);
  Text dims(graph::DimsOp op, ArrayRef<Dim> index);
  void concat(const Text &value, llvm::MutableArrayRef<mlir::OpOperand> parts, int64_t axis, ArrayRef<Dim> index);
  Text reduce(graph::ReduceOp op, ArrayRef<Dim> index);
  Text window(graph::WindowOp op, ArrayRef<Dim> index);
  Text sumOfProducts(Operation *op, ArrayRef<Dim> index);

  int64_t indexBits;
  SmallVector<int64_t> used; ///< The positions of its buffers, among the tensor parameters and then the result.
  std::string declarations;
  int64_t localBytes = 0;
  Dim scratchUsed;
  llvm::DenseMap<Value, Text> redirected;
};

/// `Generator::emit`, for a generator that writes the body of a Kernel.
template <auto Generate>
Launchable emitWith(const Job &job) {
  Kernel kernel(job.function, job.info);
  return kernel.launchable(job.entry, Generate(kernel));
}

/// What the text of a variant calls its kernel.
std::string entryInText(StringRef entry);
/// What must precede any of that text.
std::string preludeFor(Device device);

/// The length of each sum in a matmul or a convolution.
Dim stepsOf(Operation *product);
/// `total + a*b`, rounded once.
Text multiplyAdd(Type element, const Text &a, const Text &b, const Text &total);

} // namespace pliant::gpu
