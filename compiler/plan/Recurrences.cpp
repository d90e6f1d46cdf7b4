#include "compiler/plan/Recurrences.h"

#include "compiler/analysis/Recurrence.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Symbols.h"

#include "mlir/IR/IRMapping.h"

namespace pliant {
namespace {

/// Each thread reads the whole matrix on every trip. One that overflows L2 is better divided among the threads, and
/// then a trip is long enough to pay for their meeting after it.
constexpr int64_t kMostBytes = 1 << 20;
/// Dividing the matrix pays from half of that on, if the rows are too few to divide.
constexpr int64_t kFewRows = 3;

/// 1 at the sizes at which one kernel is quicker than the host's loop, and 0 at the others.
Dim kernelWins(Recurrence found) {
  Dim bytes = typeOf(found.product.getRhs()).getBytes();
  if (provablyLessEqual(bytes, kMostBytes / 2))
    return 1;
  return provablyLessEqual(bytes, kMostBytes) ? min(max(found.rows - kFewRows, 0), 1) : 0;
}

/// A kernel takes stored tensors as parameters, so they must come before its loop.
void hoistStored(graph::WhileOp loop, const llvm::DenseSet<Value> &stored) {
  auto isOutside = [&](Value value) { return value.getParentBlock() != loop.getBody(); };
  for (Operation &op : llvm::make_early_inc_range(*loop.getBody()))
    if (op.getNumResults() == 1 && stored.contains(op.getResult(0)) && typeOf(op.getResult(0)).getNumElements() != 1 &&
        llvm::all_of(op.getOperands(), isOutside))
      op.moveBefore(loop);
}

bool suitsKernel(Recurrence found, const llvm::DenseSet<Value> &stored) {
  return stored.contains(found.product.getRhs()) && !found.loop->use_empty() && kernelWins(found) != 0 &&
         llvm::all_of(*found.loop.getBody(), [](Operation &op) { return deviceOf(&op) == Device::Cpu; });
}

SmallVector<Value> resultsRead(graph::WhileOp loop) {
  return llvm::filter_to_vector(llvm::to_vector_of<Value>(loop.getResults()),
                                [](Value result) { return !result.use_empty(); });
}

/// Makes the loop one branch of an if, and gives its copy in the other, which runs where `condition` holds.
Recurrence copyIntoBranch(Recurrence found, Dim condition) {
  GraphBuilder b(found.loop);
  SmallVector<Value> read = resultsRead(found.loop);
  auto choice = graph::IfOp::create(b, mlir::ValueRange(read).getTypes(), ArrayRef(condition), ArrayRef<Dim>());
  for (auto [result, chosen] : llvm::zip_equal(read, choice.getResults()))
    result.replaceAllUsesWith(chosen);
  b.createBlock(&choice.getElseRegion());
  found.loop->moveBefore(graph::YieldOp::create(b, read, ArrayRef<Dim>()));
  mlir::IRMapping copies;
  choice.getElseRegion().cloneInto(&choice.getThenRegion(), copies);
  return *Recurrence::match(&choice.getThenRegion().front().front());
}

SmallVector<Operation *> joinResults(Recurrence found) {
  GraphBuilder b(found.loop);
  b.setInsertionPointAfter(found.loop);
  SmallVector<Value> read = resultsRead(found.loop), parts;
  SmallVector<Operation *> ops{found.loop};
  Dim length;
  for (Value result : read) {
    parts.push_back(rankOf(result) == 3 ? result : b.reshape(result, {1, found.rows, found.columns}));
    length = length + shapeOf(parts.back())[0];
    if (parts.back() != result)
      ops.push_back(parts.back().getDefiningOp());
  }
  Value joined = b.make<graph::ConcatOp>(elementOf(found.product), {length, found.rows, found.columns}, parts, 0);
  ops.push_back(joined.getDefiningOp());
  Dim start;
  for (auto [result, part] : llvm::zip_equal(read, parts)) {
    SmallVector<mlir::OpOperand *> uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    Value taken = b.reshape(b.slice(joined, {start, 0, 0}, shapeOf(part)), shapeOf(result));
    for (mlir::OpOperand *use : uses)
      if (!llvm::is_contained(ops, use->getOwner()))
        use->set(taken);
    start = start + shapeOf(part)[0];
  }
  return ops;
}

} // namespace

std::vector<SmallVector<Operation *>> separateRecurrences(mlir::func::FuncOp function,
                                                          const llvm::DenseSet<Value> &stored) {
  SmallVector<Recurrence> all;
  function.walk([&](graph::WhileOp loop) {
    hoistStored(loop, stored);
    if (auto found = Recurrence::match(loop); found && suitsKernel(*found, stored))
      all.push_back(*found);
  });
  // A kernel defines no symbol for the host, so no op beside the loop may use one of the loop's.
  llvm::DenseMap<mlir::Block *, std::unordered_map<Dim, int64_t>> users;
  std::vector<SmallVector<Operation *>> kernels;
  for (Recurrence found : all) {
    auto [entry, isNew] = users.try_emplace(found.loop->getBlock());
    std::unordered_map<Dim, int64_t> &counts = entry->second;
    if (isNew)
      for (Operation &op : *found.loop->getBlock())
        for (Dim symbol : symbolsIn(&op))
          ++counts[symbol];
    if (llvm::all_of(found.loop.getSymbols(), [&](Dim symbol) { return counts[symbol] == 1; }))
      kernels.push_back(joinResults(kernelWins(found) == 1 ? found : copyIntoBranch(found, kernelWins(found))));
  }
  return kernels;
}

} // namespace pliant
