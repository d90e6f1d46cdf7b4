#include "compiler/backend/cpu/emit/Checkpoints.h"

#include "compiler/ir/Attributes.h"
#include "runtime/format/KernelAbi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"

namespace pliant::cpu {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
using mlir::Value;

constexpr llvm::StringLiteral kMarker = "pliant.checkpoint";
/// The most ops that a loop runs without a checkpoint, and those between two calls of `must_stop`. The second is about
/// 0.02 ms of arithmetic, or a few milliseconds of cache misses and page faults.
constexpr int64_t kUnwatchedOps = 1 << 18, kCredit = 1 << 17;
/// Unless they say otherwise, the generators' while loops halve something, or go through the bits of a number.
constexpr int64_t kWhileTrips = 64;

void mark(mlir::ImplicitLocOpBuilder &b, Value ops) { mlir::func::CallOp::create(b, kMarker, mlir::TypeRange(), ops); }

/// An innermost loop runs in strips with a checkpoint after each, so that its own body stays as it was.
void cutIntoStrips(scf::ForOp loop, int64_t opsInTrip) {
  mlir::ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value length = arith::ConstantIntOp::create(b, std::max<int64_t>(kUnwatchedOps / opsInTrip, 1), 64);
  auto strips =
      scf::ForOp::create(b, loop.getLowerBound(), loop.getUpperBound(), length, loop.getInitArgs(), [](auto &&...) {});
  loop->replaceAllUsesWith(strips);
  b.setInsertionPointToStart(strips.getBody());
  Value first = strips.getInductionVar();
  Value trips = arith::MinSIOp::create(b, arith::SubIOp::create(b, loop.getUpperBound(), first), length);
  loop.setLowerBound(first);
  loop.setUpperBound(arith::AddIOp::create(b, first, trips));
  loop.getInitArgsMutable().assign(strips.getRegionIterArgs());
  loop->moveBefore(strips.getBody(), strips.getBody()->end());
  mark(b, arith::MulIOp::create(b, trips, arith::ConstantIntOp::create(b, opsInTrip, 64)));
  scf::YieldOp::create(b, loop.getResults());
}

bool isInnermost(scf::ForOp loop) {
  return !loop.getBody()->walk([](scf::ForOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

/// Returns a bound on the ops that one pass through the region runs, other than those that its checkpoints count.
int64_t watchLoops(mlir::Region &region) {
  int64_t ops = 0;
  for (mlir::Operation &op : llvm::make_early_inc_range(region.getOps())) {
    int64_t inside = 1;
    for (mlir::Region &nested : op.getRegions())
      inside = std::max(inside, watchLoops(nested));
    auto loop = dyn_cast<scf::ForOp>(op);
    auto trips = op.getAttrOfType<mlir::IntegerAttr>(kMostTripsAttr);
    if (isa<mlir::func::CallOp>(op)) {
      // The callee has checkpoints of its own, and may have returned because of one.
      mlir::ImplicitLocOpBuilder b(op.getLoc(), op.getNextNode());
      mark(b, arith::ConstantIntOp::create(b, kUnwatchedOps, 64));
    } else if (!loop) {
      ops += inside * (trips ? trips.getInt() : isa<scf::WhileOp>(op) ? kWhileTrips : 1);
    } else if (trips && trips.getInt() <= kUnwatchedOps / inside) {
      ops += inside * trips.getInt();
    } else if (isInnermost(loop)) {
      cutIntoStrips(loop, inside);
    } else {
      // At the end of the body, where it keeps no load from being hoisted.
      mlir::ImplicitLocOpBuilder b(loop.getLoc(), loop.getBody()->getTerminator());
      mark(b, arith::ConstantIntOp::create(b, inside, 64));
    }
  }
  return ops;
}

} // namespace

void placeCheckpoints(mlir::func::FuncOp entry) {
  mlir::OpBuilder b(entry);
  mlir::func::FuncOp::create(b, entry.getLoc(), kMarker, b.getFunctionType(b.getI64Type(), {})).setPrivate();
  watchLoops(entry.getBody());
}

void expandCheckpoints(llvm::Function &entry) {
  llvm::LLVMContext &context = entry.getContext();
  auto newBlock = [&] { return llvm::BasicBlock::Create(context, "", &entry); };
  llvm::IRBuilder<> b(newBlock());
  llvm::BasicBlock *stop = b.CreateRetVoid()->getParent();
  llvm::MDNode *seldom = llvm::MDBuilder(context).createUnlikelyBranchWeights();
  llvm::Value *status = std::prev(entry.arg_end());
  auto field = [&](size_t offset) { return b.CreateConstGEP1_64(b.getInt8Ty(), status, offset); };

  llvm::Function *marker = entry.getParent()->getFunction(kMarker);
  for (llvm::User *user : llvm::make_early_inc_range(marker->users())) {
    auto *call = cast<llvm::CallInst>(user);
    llvm::BasicBlock *before = call->getParent(), *after = before->splitBasicBlock(call);
    llvm::BasicBlock *spent = newBlock(), *watched = newBlock();
    before->getTerminator()->eraseFromParent();

    // Volatile, so that the credit takes no register from the loops.
    b.SetInsertPoint(before);
    llvm::Value *credit = field(offsetof(format::KernelStatus, credit));
    llvm::Value *left = b.CreateSub(b.CreateLoad(b.getInt64Ty(), credit, /*isVolatile=*/true), call->getArgOperand(0));
    b.CreateStore(left, credit, /*isVolatile=*/true);
    b.CreateCondBr(b.CreateIsNeg(left), spent, after, seldom);

    b.SetInsertPoint(spent);
    b.CreateStore(b.getInt64(kCredit), credit, /*isVolatile=*/true);
    llvm::Value *mustStop = b.CreateLoad(b.getPtrTy(), field(offsetof(format::KernelStatus, must_stop)));
    b.CreateCondBr(b.CreateIsNotNull(mustStop), watched, after);

    b.SetInsertPoint(watched);
    llvm::CallInst *answer =
        b.CreateCall(llvm::FunctionType::get(b.getInt32Ty(), b.getPtrTy(), false), mustStop, status);
    answer->setOnlyAccessesInaccessibleMemOrArgMem();
    answer->setDoesNotThrow();
    b.CreateCondBr(b.CreateIsNotNull(answer), stop, after, seldom);
    call->eraseFromParent();
  }
  marker->eraseFromParent();
}

} // namespace pliant::cpu
