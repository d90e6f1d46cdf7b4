// The functions through which a native host program launches its kernels.
#pragma once

#include "compiler/host/Native.h"

namespace pliant {

class Launches {
public:
  /// How the calling function gets at its values.
  struct Scope {
    llvm::function_ref<Value(Dim)> size;
    llvm::function_ref<Value(Value tensor)> buffer;
    llvm::function_ref<Value()> weights;
  };

  /// Writes a function for each kernel, which picks its variant. Compilers take more than linear time on one long
  /// function, so in a long program it also writes one for each stretch of launches.
  Launches(NativeBuilder &builder, const HostInterface &interface, const NativeNames &names);

  size_t count() const { return numbers.size(); }
  /// Writes the call for `op`, unless that for an earlier launch has covered it.
  void call(host::LaunchOp op, const Scope &scope);

  /// One that takes the host, something else, these symbols and then these buffers.
  template <typename Buffer>
  struct Function {
    std::string name;
    Shape symbols;
    SmallVector<Buffer> buffers;
  };

private:
  /// A kernel, and the nodes that its faults name if those depend on the launch.
  using Key = std::pair<mlir::Attribute, mlir::Attribute>;

  static Key keyOf(host::LaunchOp op);
  /// The values of its kernel's symbols.
  Shape sizesOf(host::LaunchOp op) const;
  void writeStretches(mlir::Block &block);
  void writeStretch(ArrayRef<host::LaunchOp> ops);
  void callKernel(host::LaunchOp op, const Scope &scope);
  /// The same value for all the tensors that lie in one place.
  Value placeOf(Value tensor);

  NativeBuilder &b;
  const HostInterface &interface;
  llvm::DenseMap<Value, int64_t> weightNumbers;
  llvm::DenseMap<Operation *, int64_t> numbers;
  llvm::DenseMap<std::pair<Value, const void *>, Value> viewsByOffset;
  /// They take the launch's number, and its operands at these positions.
  llvm::DenseMap<Key, Function<int64_t>> kernels;
  /// By their first launch; the others have one without a name. They take the weights, and these tensors.
  llvm::DenseMap<Operation *, Function<Value>> stretches;
  size_t stretchCount = 0;
};

} // namespace pliant
