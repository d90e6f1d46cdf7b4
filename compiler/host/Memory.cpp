#include "compiler/host/Memory.h"

#include "compiler/host/Interface.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Cleanup.h"
#include "compiler/ir/Kernels.h"
#include "compiler/ir/Symbols.h"
#include "runtime/format/KernelAbi.h"

namespace pliant {
namespace {

using mlir::func::CallOp;

bool startsPhase(Operation *op) { return !symbolsDefinedBy(op).empty(); }

/// The last op of its own block that needs the memory behind `value`, under that name or another.
Operation *lastUse(Value value, mlir::Block *block) {
  Operation *last = block->findAncestorOpInBlock(*value.getDefiningOp());
  auto extend = [&](Operation *op) { last = op && last->isBeforeInBlock(op) ? op : last; };
  for (mlir::OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    extend(block->findAncestorOpInBlock(*user));
    if (isa<graph::ReshapeOp>(user))
      extend(lastUse(user->getResult(0), block));
    // A loop that makes no trip gives its initial values. What a trip yields is copied.
    if (isa<graph::WhileOp>(user))
      extend(lastUse(user->getResult(use.getOperandNumber()), block));
    if (isa<graph::YieldOp>(user) && isa<graph::IfOp>(user->getParentOp()) && user->getBlock() != block)
      extend(lastUse(user->getParentOp()->getResult(use.getOperandNumber()), block));
  }
  return last;
}

class Arena {
public:
  void place(CallOp call) {
    Dim bytes = roundUp(typeOf(call.getResult(0)).getBytes(), format::kBufferAlignment);
    // The free slot that fits best; among equals the one freed last, which is likeliest to be in a cache.
    auto fit = [&](const Slot &slot) {
      return slot.bytes == bytes ? 3 : provablyLessEqual(bytes, slot.bytes) ? 2 : provablyLessEqual(slot.bytes, bytes);
    };
    Slot *best = nullptr;
    for (Slot &slot : slots)
      if (slot.busyUntil->isBeforeInBlock(call) &&
          (!best || fit(slot) > fit(*best) ||
           (fit(slot) == fit(*best) && best->busyUntil->isBeforeInBlock(slot.busyUntil))))
        best = &slot;
    if (!best)
      best = &slots.emplace_back();
    if (!llvm::is_contained(best->sizes, bytes)) {
      best->sizes.push_back(bytes);
      best->bytes = max(best->bytes, bytes);
    }
    best->busyUntil = lastUse(call.getResult(0), call->getBlock());
    placed.emplace_back(call, best - slots.data());
  }

  /// Allocates it just before its first use, where the checks on its sizes have been made.
  void close(llvm::DenseMap<Operation *, Value> &destinations) {
    if (placed.empty())
      return;
    Shape offsets{0};
    for (const Slot &slot : slots)
      offsets.push_back(offsets.back() + slot.bytes);
    GraphBuilder b(placed.front().first);
    Value arena = b.make<host::ArenaOp>(b.getIntegerType(8, false), offsets.back());
    for (auto [call, slot] : placed)
      destinations[call] = host::ViewOp::create(b, call.getType(0), arena, ArrayRef(offsets[slot]));
    *this = {};
  }

private:
  struct Slot {
    Dim bytes;
    Shape sizes;
    Operation *busyUntil = nullptr;
  };
  std::vector<Slot> slots;
  std::vector<std::pair<CallOp, size_t>> placed;
};

/// Moves each check up to where its symbols are defined, so that bad sizes are refused before memory is sized by them.
void hoistChecks(mlir::Block &block) {
  Operation *after = nullptr;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (isa<graph::CheckOp>(op) && op.getPrevNode() != after)
      op.moveBefore(&block, after ? std::next(after->getIterator()) : block.begin());
    if (isa<graph::CheckOp>(op) || startsPhase(&op))
      after = &op;
    for (mlir::Region &region : op.getRegions())
      hoistChecks(region.front());
  }
}

void placeIntermediates(mlir::Block &block, llvm::DenseMap<Operation *, Value> &destinations) {
  Arena arena;
  for (Operation &op : block) {
    if (auto call = dyn_cast<CallOp>(op); call && !destinations.contains(call))
      arena.place(call);
    if (startsPhase(&op))
      arena.close(destinations);
    for (mlir::Region &region : op.getRegions())
      placeIntermediates(region.front(), destinations);
  }
  arena.close(destinations);
}

/// A kernel writes straight into an output where it can. An input, a constant, a branch's result or a second use of one
/// value is copied, so that every output owns its memory.
void placeOutputs(Operation *returnOp, llvm::DenseMap<Operation *, Value> &destinations) {
  for (mlir::OpOperand &result : returnOp->getOpOperands()) {
    Value value = result.get();
    auto call = underlying(value).getDefiningOp<CallOp>();
    // The output's sizes must be known when the kernel starts.
    bool direct = call && !destinations.contains(call) &&
                  llvm::none_of(llvm::make_range(call->getIterator(), value.getDefiningOp()->getIterator()),
                                [](Operation &op) { return startsPhase(&op); });
    GraphBuilder b(direct ? call : returnOp);
    Value output = host::OutputOp::create(b, value.getType(), result.getOperandNumber());
    if (direct)
      destinations[call] = b.reshape(output, shapeOf(call.getResult(0)));
    else
      host::CopyOp::create(b, value, output);
    result.set(output);
  }
}

void launch(CallOp call, Value destination) {
  GraphBuilder b(call);
  auto isTensor = [](Value each) { return isa<graph::TensorType>(each.getType()); };
  host::LaunchOp::create(b, call.getCalleeAttr(), llvm::filter_to_vector(call.getOperands(), isTensor), destination);
  call.getResult(0).replaceAllUsesWith(destination);
  call.erase();
}

/// The operand that a call inserts its part into, or null.
Value overwrittenBy(CallOp call, const mlir::SymbolTable &functions) {
  for (graph::InsertOp insert : functions.lookup<mlir::func::FuncOp>(call.getCallee()).getOps<graph::InsertOp>())
    if (auto whole = llvm::dyn_cast_if_present<mlir::BlockArgument>(insert.getWhole()))
      return call.getOperand(whole.getArgNumber());
  return {};
}

} // namespace

void planMemory(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  llvm::DenseMap<Operation *, Value> destinations;
  mlir::SymbolTable functions(module);
  main.walk([&](CallOp call) {
    if (Value whole = overwrittenBy(call, functions))
      launch(call, whole);
  });
  hoistChecks(main.front());
  placeOutputs(main.front().getTerminator(), destinations);
  placeIntermediates(main.front(), destinations);
  main.walk([&](CallOp call) { launch(call, destinations[call]); });
  removeRedundantOps(main);
}

} // namespace pliant
