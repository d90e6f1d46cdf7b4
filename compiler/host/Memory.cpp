#include "compiler/host/Memory.h"

#include "compiler/host/Interface.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Symbols.h"
#include "compiler/rewrite/Cleanup.h"
#include "runtime/format/KernelAbi.h"

namespace pliant {
namespace {

using mlir::func::CallOp;

/// The buffer that each result is to be written to.
using Destinations = llvm::DenseMap<Value, Value>;

bool needsBuffers(Operation *op) { return llvm::isa_and_present<CallOp, plan::TransferOp, tensorrt::CallOp>(op); }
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
  void place(Value result) {
    Operation *call = result.getDefiningOp();
    Dim bytes = roundUp(typeOf(result).getBytes(),
                        deviceOf(result) == Device::Cpu ? format::kBufferAlignment : format::kDeviceAlignment);
    // The free slot that fits best; among equals the one freed last, which is likeliest to be in a cache.
    auto free = llvm::make_filter_range(slots, [&](const Slot &slot) { return slot.busyUntil->isBeforeInBlock(call); });
    bool hasEqual = llvm::any_of(free, [&](const Slot &slot) { return slot.bytes == bytes; });
    auto fit = [&](const Slot &slot) -> int {
      return hasEqual                               ? slot.bytes == bytes
             : provablyLessEqual(bytes, slot.bytes) ? 2
                                                    : provablyLessEqual(slot.bytes, bytes);
    };
    Slot *best = nullptr;
    for (int bestFit = -1; Slot &slot : free)
      if (int own = fit(slot); own > bestFit || (own == bestFit && best->busyUntil->isBeforeInBlock(slot.busyUntil)))
        std::tie(best, bestFit) = std::pair(&slot, own);
    if (!best)
      best = &slots.emplace_back();
    if (!llvm::is_contained(best->sizes, bytes)) {
      best->sizes.push_back(bytes);
      best->bytes = max(best->bytes, bytes);
    }
    best->busyUntil = lastUse(result, call->getBlock());
    placed.emplace_back(result, best - slots.data());
  }

  /// Allocates it just before its first use, where the checks on its sizes have been made.
  void close(Destinations &destinations) {
    if (placed.empty())
      return;
    Shape offsets{0};
    for (const Slot &slot : slots)
      offsets.push_back(offsets.back() + slot.bytes);
    GraphBuilder b(placed.front().first.getDefiningOp());
    Value arena = b.make<host::ArenaOp>(b.getIntegerType(8, false), offsets.back());
    for (auto [result, slot] : placed)
      destinations[result] = host::ViewOp::create(b, result.getType(), arena, ArrayRef(offsets[slot]));
    if (Device device = deviceOf(placed.front().first); device != Device::Cpu) {
      setDevice(arena.getDefiningOp(), device);
      for (Operation *view : arena.getUsers())
        setDevice(view, device);
    }
    *this = {};
  }

private:
  struct Slot {
    Dim bytes;
    Shape sizes;
    Operation *busyUntil = nullptr;
  };
  std::vector<Slot> slots;
  std::vector<std::pair<Value, size_t>> placed;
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

void placeIntermediates(mlir::Block &block, Destinations &destinations) {
  std::map<Device, Arena> arenas;
  for (Operation &op : block) {
    for (Value result : op.getResults())
      if (needsBuffers(&op) && !destinations.contains(result))
        arenas[deviceOf(result)].place(result);
    if (startsPhase(&op) || &op == block.getTerminator())
      for (auto &[device, arena] : arenas)
        arena.close(destinations);
    for (mlir::Region &region : op.getRegions())
      placeIntermediates(region.front(), destinations);
  }
}

/// Makes what a return or a yield gives be the output `number`. A kernel writes straight into it where it can. An
/// input, a constant, a loop's result or a second use of one value is copied, so that every output owns its memory.
void placeOutput(mlir::OpOperand &result, int64_t number, Destinations &destinations) {
  Value value = result.get();
  Value made = underlying(value);
  Operation *terminator = result.getOwner(), *maker = made.getDefiningOp();
  bool isOwn = maker && maker->getBlock() == terminator->getBlock() && !destinations.contains(made);
  // Each branch then makes the output itself, unless the output's rank is known only afterwards.
  if (isOwn && made == value && isa<graph::IfOp>(maker) &&
      !maker->getParentOfType<mlir::func::FuncOp>().getResultAttr(number, kPortRankAttr)) {
    destinations[made] = made;
    for (mlir::Region &branch : maker->getRegions())
      placeOutput(branch.front().getTerminator()->getOpOperand(cast<mlir::OpResult>(made).getResultNumber()), number,
                  destinations);
    return;
  }
  // The output's sizes must be known when the kernel starts.
  bool direct = isOwn && needsBuffers(maker) &&
                llvm::none_of(llvm::make_range(maker->getIterator(), value.getDefiningOp()->getIterator()),
                              [](Operation &op) { return startsPhase(&op); });
  GraphBuilder b(direct ? maker : terminator);
  Value output = host::OutputOp::create(b, value.getType(), number);
  if (direct)
    destinations[made] = b.reshape(output, shapeOf(made));
  else
    host::CopyOp::create(b, value, output);
  result.set(output);
}

/// Replaces an op by one that writes its results into these buffers.
void writeInto(Operation *op, mlir::ValueRange buffers) {
  GraphBuilder b(op);
  auto inputs =
      llvm::filter_to_vector(op->getOperands(), [](Value each) { return isa<graph::TensorType>(each.getType()); });
  if (auto call = dyn_cast<CallOp>(op))
    host::LaunchOp::create(b, call.getCalleeAttr(), inputs, buffers[0])
        ->setDiscardableAttrs(llvm::filter_to_vector(op->getDiscardableAttrs(), [](mlir::NamedAttribute each) {
          return llvm::is_contained({kBoundaryAttr, kOffsetsAttr, kFaultsAttr}, each.getName());
        }));
  else if (auto engine = dyn_cast<tensorrt::CallOp>(op))
    tensorrt::CallOp::create(b, mlir::TypeRange(), engine.getCallee(), inputs, buffers);
  else if (auto copy = host::CopyOp::create(b, inputs[0], buffers[0]); op->hasAttr(kValueNameAttr))
    copy->setDiscardableAttr(kValueNameAttr, op->getAttr(kValueNameAttr));
  op->getResults().replaceAllUsesWith(buffers);
  op->erase();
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
  Destinations destinations;
  mlir::SymbolTable functions(module);
  main.walk([&](CallOp call) {
    if (Value whole = overwrittenBy(call, functions))
      writeInto(call, whole);
  });
  hoistChecks(main.front());
  for (mlir::OpOperand &result : main.front().getTerminator()->getOpOperands())
    placeOutput(result, result.getOperandNumber(), destinations);
  placeIntermediates(main.front(), destinations);
  main.walk([&](Operation *op) {
    if (needsBuffers(op))
      writeInto(op, llvm::map_to_vector(op->getResults(), [&](Value result) { return destinations[result]; }));
  });
  removeRedundantOps(main);
}

} // namespace pliant
