// Ops are visited last to first. One whose users all lie in a single group joins it if the generators can cope, so a
// group's root post-dominates the rest and diamonds fuse. Views cost nothing, and are copied into every group.
#include "compiler/plan/Fusion.h"

#include "compiler/ir/Access.h"
#include "compiler/ir/Cleanup.h"
#include "compiler/ir/Functions.h"
#include "compiler/plan/Epilogue.h"
#include "compiler/plan/Outline.h"
#include "compiler/plan/Stored.h"

#include "llvm/ADT/MapVector.h"

#include <deque>

namespace pliant {
namespace {

/// These bound the code of one kernel, and so the time to compile it.
constexpr size_t kLargestGroup = 200, kMostCopies = 4;

/// What a generator can compute in place of reading a value from memory. Later ones allow less.
enum class Inline : uint8_t {
  Anything,
  Scores,  ///< An attention's scores: maps, and one matmul whose rows and columns are its queries and keys.
  Cheap,   ///< No loops and no costly functions, because it is evaluated again and again.
  Strided, ///< Views that keep a fixed stride along the contraction's depth.
  Nothing,
};

struct Group {
  Index root;
  SmallVector<Operation *> ops;             ///< Last to first.
  Operation *anchor = nullptr;              ///< The contraction, scan or compaction that picks the generator.
  Operation *loop = nullptr;                ///< Some reduction or window.
  std::optional<SmallVector<bool>> rowAxes; ///< The root's axes that its repeated reductions depend on.
  Dim depth;                                ///< The index that a matmul sums over.
  Index pair;                               ///< The indices of an attention's query and key.
  bool hasScoreProduct = false;
};

struct Demand {
  Accesses accesses;
  Inline allowed = Inline::Anything;
};

bool isContraction(Operation *op) { return isa<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>(op); }
bool isLoop(Operation *op) { return isa<graph::ReduceOp, graph::WindowOp>(op); }

bool isScalarConstant(Operation *op) {
  auto constant = dyn_cast<graph::ConstantOp>(op);
  return constant && isa<mlir::DenseElementsAttr>(constant.getValue()) && typeOf(constant).getNumElements() == 1;
}

bool isFree(Operation *op) { return isView(op) || isa<graph::IotaOp, graph::DimsOp>(op) || isScalarConstant(op); }

bool isCheap(Operation *op) {
  auto map = dyn_cast<graph::MapOp>(op);
  return map ? !graph::isCostly(map.getFunction()) : isa<graph::PadOp, graph::ConcatOp>(op);
}

/// A mask that varies with both query and key takes quadratic room, so each attention that uses it computes it anew.
bool isSharedMask(Operation *op, const llvm::MapVector<Group *, Demand> &users) {
  return isCheap(op) && llvm::all_of(users, [](const auto &user) {
           const auto &[group, demand] = user;
           auto isUsed = [&](Dim leaf) { return usesLeaf(demand.accesses.front().index, leaf); };
           return demand.allowed == Inline::Scores && llvm::all_of(group->pair, isUsed);
         });
}

StringRef nameOf(const Group &group) {
  Operation *leader = group.anchor ? group.anchor : group.loop;
  return leader ? leader->getName().stripDialect() : "map";
}

class Planner {
public:
  explicit Planner(mlir::func::FuncOp function) : stored(separateStoredValues(function)) {
    function.getBody().walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      if (isContraction(op))
        epilogueEnds.insert(findEpilogueEnd(op));
      auto isPerRow = [&](Value operand) { return perRow.contains(operand.getDefiningOp()); };
      if (isa<graph::ReduceOp>(op) || (isa<graph::MapOp>(op) && llvm::any_of(op->getOperands(), isPerRow)))
        perRow.insert(op);
    }
    for (Operation *op : llvm::reverse(ops))
      place(op);
  }

  void outlineGroups(mlir::ModuleOp module) {
    Outliner outliner(module, stored);
    for (Group &group : llvm::reverse(groups)) {
      std::ranges::reverse(group.ops);
      group.ops.back()->replaceAllUsesWith(outliner.outline(group.ops, nameOf(group)));
    }
  }

private:
  void place(Operation *op) {
    if (!mlir::isPure(op) || op->getNumResults() != 1) {
      inMemory.insert_range(op->getOperands());
      return;
    }
    Value result = op->getResult(0);
    llvm::MapVector<Group *, Demand> users = demands.lookup(result);
    demands.erase(result);
    if (stored.contains(result)) {
      if (isScalarConstant(op))
        for (auto &[group, demand] : users)
          if (demand.allowed < Inline::Strided)
            join(op, *group, demand);
      return;
    }
    auto takes = [&](auto &user) { return canJoin(op, *user.first, user.second); };
    if (!inMemory.contains(result) && (users.size() <= 1 || isFree(op) || isSharedMask(op, users)) &&
        llvm::all_of(users, takes)) {
      for (auto &[group, demand] : users)
        join(op, *group, demand);
    } else if (isa<graph::ReshapeOp>(op)) {
      inMemory.insert(op->getOperand(0));
    } else {
      Group &group = groups.emplace_back(Group{loopIndex(shapeOf(result))});
      Demand whole;
      whole.accesses.add({group.root});
      join(op, group, whole);
    }
  }

  bool canJoin(Operation *op, const Group &group, const Demand &demand) const {
    const Access &access = demand.accesses.front();
    if (demand.allowed == Inline::Nothing || group.ops.size() >= kLargestGroup * (isFree(op) ? 2 : 1))
      return false;
    if (demand.allowed == Inline::Strided) {
      auto isStrided = [&](Dim position) { return position.coefficientOf(group.depth).has_value(); };
      return isView(op) && llvm::all_of(demand.accesses, [&](const Access &each) {
               return llvm::all_of(operandIndex(op->getOpOperand(0), each.index), isStrided);
             });
    }
    if (isFree(op))
      return true;
    if (op->getBlock() != group.ops.front()->getBlock() || isa<graph::ScanOp, graph::CompactOp>(op))
      return false;

    bool once = demand.accesses.size() == 1;
    bool asEpilogue = once && access.oneToOne && !group.anchor && !group.loop;
    if (demand.allowed == Inline::Scores && (isContraction(op) || epilogueEnds.contains(op))) {
      bool isProduct = once && access.oneToOne && ArrayRef(access.index).take_back(2) == ArrayRef(group.pair);
      return isa<graph::MapOp>(op) ? once && access.oneToOne
                                   : isa<graph::MatmulOp>(op) && isProduct && !group.hasScoreProduct;
    }
    if (isContraction(op) || epilogueEnds.contains(op))
      return asEpilogue;
    if (isCheap(op))
      return demand.accesses.size() <= kMostCopies;
    if (!once || demand.allowed > Inline::Scores)
      return false;
    if (!isLoop(op))
      return !access.repeated || (perRow.contains(op) && !group.anchor);
    if (group.anchor || !access.repeated)
      return !group.anchor;
    auto axes = hoistingAxes(access, group.root);
    return isa<graph::ReduceOp>(op) && axes && axes == group.rowAxes.value_or(*axes);
  }

  void join(Operation *op, Group &group, const Demand &demand) {
    group.ops.push_back(op);
    if (isContraction(op) || isa<graph::ScanOp, graph::CompactOp>(op))
      return joinAnchor(op, group);
    if (isLoop(op)) {
      group.loop = op;
      if (demand.accesses.front().repeated)
        group.rowAxes = hoistingAxes(demand.accesses.front(), group.root);
    }
    for (mlir::OpOperand &operand : op->getOpOperands())
      for (const Access &access : demand.accesses)
        request(operand.get(), group, operandAccess(operand, access, group.root), demand.allowed);
  }

  void joinAnchor(Operation *op, Group &group) {
    group.hasScoreProduct = group.anchor != nullptr;
    group.anchor = group.anchor ? group.anchor : op;
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      Index index;
      for (Dim size : shapeOf(operand.get()))
        index.push_back(Dim::index("operand" + std::to_string(nextIndex++), size));
      Inline allowed = isa<graph::ConvOp>(op) ? Inline::Nothing : Inline::Cheap;
      if (isa<graph::AttentionOp>(op) && operand.getOperandNumber() == 0) {
        group.pair = Index(ArrayRef(index).take_back(2));
        request(operand.get(), group, {.index = index}, Inline::Scores);
        continue;
      }
      if (isa<graph::MatmulOp>(op) && operand.getOperandNumber() == 0 && !group.hasScoreProduct) {
        allowed = Inline::Strided;
        group.depth = index.back();
      }
      request(operand.get(), group, {.index = index, .oneToOne = false, .repeated = true}, allowed);
    }
  }

  void request(Value value, Group &group, const Access &access, Inline allowed) {
    Demand &demand = demands[value][&group];
    demand.accesses.add(access);
    demand.allowed = std::max(demand.allowed, allowed);
  }

  llvm::DenseSet<Value> stored;
  SmallVector<Operation *> ops;
  /// Where a contraction's kernel should end: work that overlaps with its arithmetic costs the least.
  llvm::DenseSet<Operation *> epilogueEnds;
  /// Reductions and the maps on their results, which a kernel computes once for a whole row.
  llvm::DenseSet<Operation *> perRow;
  llvm::DenseSet<Value> inMemory;
  llvm::DenseMap<Value, llvm::MapVector<Group *, Demand>> demands;
  std::deque<Group> groups;
  int64_t nextIndex = 0;
};

} // namespace

void fuse(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  removeRedundantOps(main);
  Planner(main).outlineGroups(module);
  removeRedundantOps(main);
}

} // namespace pliant
