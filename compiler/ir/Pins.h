// Which device each source node was asked to run on. The module holds this, so that every pass can respect it.
#pragma once

#include "compiler/config/Providers.h"
#include "compiler/ir/Plan.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Resolves --place and --target. Of several patterns that match, the one with the most plain characters wins, and then
/// the last. Throws a CompileError for one that matches no node, or whose device has no target.
void pinNodes(mlir::ModuleOp module, const DeviceOptions &options);

class Pins {
public:
  /// Those of the module that `op` is, or is in.
  explicit Pins(Operation *op);

  bool empty() const { return !byNode; }
  std::optional<Device> of(Operation *op) const;
  /// Its pin, or else the accelerator among the targets, or else the CPU.
  Device wantedFor(Operation *op) const { return of(op).value_or(unpinned); }

private:
  mlir::DictionaryAttr byNode;
  Device unpinned = Device::Cpu;
};

} // namespace pliant
