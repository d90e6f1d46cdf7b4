// Ops are visited last to first. One whose users all lie in a single group joins it if the generators can cope, so a
// group's root post-dominates the rest and diamonds fuse. Views cost nothing, and are copied into every group.
#include "compiler/plan/Fusion.h"

#include "compiler/analysis/Access.h"
#include "compiler/analysis/Bytes.h"
#include "compiler/analysis/Epilogue.h"
#include "compiler/analysis/HalfNodes.h"
#include "compiler/analysis/Pairs.h"
#include "compiler/analysis/Pivots.h"
#include "compiler/analysis/Positions.h"
#include "compiler/analysis/Scores.h"
#include "compiler/analysis/Splat.h"
#include "compiler/ir/Encoding.h"
#include "compiler/ir/Functions.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Symbols.h"
#include "compiler/ir/TensorRt.h"
#include "compiler/plan/DepthFirst.h"
#include "compiler/plan/Outline.h"
#include "compiler/plan/Recurrences.h"
#include "compiler/rewrite/Cleanup.h"
#include "compiler/rewrite/Stored.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/MapVector.h"

#include <deque>

namespace pliant {
namespace {

/// These bound the code of one kernel, and so the time to compile it.
constexpr size_t kLargestGroup = 200, kMostCopies = 4;

/// What a generator can compute in place of reading a value from memory. Later ones allow less.
enum class Inline : uint8_t {
  Anything,
  Inner,   ///< Maps, and one product inside the anchor: attention's queries and keys, or a depth-first convolution.
  Cheap,   ///< No loops and no costly functions, because it is evaluated again and again.
  Widened, ///< Only the maps that widen bytes, which a depthwise convolution applies to each line that it reads.
  Strided, ///< Only views, which keep a fixed stride along a matmul's depth.
  Nothing,
};

struct Group {
  Index root;
  SmallVector<Operation *> ops;             ///< Last to first.
  Operation *anchor = nullptr;              ///< The contraction or sequential op that picks the generator.
  Operation *loop = nullptr;                ///< Some reduction or window.
  std::optional<SmallVector<bool>> rowAxes; ///< The root's axes that its repeated reductions depend on.
  Dim depth;                                ///< The index that a matmul sums over.
  Index pair;                               ///< The indices of an attention's query and key.
  bool hasInnerProduct = false;
  Device device = Device::Cpu;
  llvm::SmallDenseSet<Value> inputs; ///< What its ops read and none of them makes, so far.
  const char *boundary = nullptr;    ///< Why its root joined no other group.
  /// What only its attention's key ranges need, last to first. These go just before the anchor, wherever they stood.
  SmallVector<Operation *> rangeOps;
  const LibraryForm *library = nullptr; ///< The call that it is to be.
};

struct Demand {
  Accesses accesses;
  Inline allowed = Inline::Anything;
  /// It only serves an attention's key ranges. Such a reader computes its own copy of a mask, so that the ranges never
  /// make a mask take memory, nor change any other kernel.
  bool isForRanges = true;
};

bool isContraction(Operation *op) { return isa<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>(op); }
/// It only says where its kernel stores its first operand.
bool isStore(Operation *op) { return isa<graph::InsertOp, graph::PackOp>(op); }
bool isLoop(Operation *op) { return isa<graph::ReduceOp, graph::WindowOp>(op); }

bool isScalarConstant(Operation *op) {
  auto constant = dyn_cast<graph::ConstantOp>(op);
  return constant && isa<mlir::DenseElementsAttr>(constant.getValue()) && typeOf(constant).getNumElements() == 1;
}

bool isFree(Operation *op) {
  return isView(op) || isa<graph::IotaOp, graph::DimsOp, graph::UnpackOp, graph::PagesOp>(op) || isScalarConstant(op);
}

/// Whether it gives an input's sizes other names, which a check has found equal. Kernels need know only the new ones.
bool renamesInput(Operation *op) {
  return isa<graph::ReshapeOp>(op) && isa<mlir::BlockArgument>(op->getOperand(0)) &&
         typeOf(op->getOperand(0)).getNumElements() != typeOf(op->getResult(0)).getNumElements();
}

bool isCheap(Operation *op) {
  auto map = dyn_cast<graph::MapOp>(op);
  return map ? !graph::isCostly(map.getFunction()) : isa<graph::PadOp, graph::ConcatOp>(op) || movesPositions(op);
}

constexpr const char *kQuantised = "it has been quantised, and bytes are the cheapest form to store";

bool narrowsToBytes(Operation *op) {
  return isa<graph::MapOp>(op) && elementOf(op->getResult(0)).isInteger(8) &&
         typeOf(op->getOperand(0)).getElementBytes() > 1;
}

/// A mask that varies with both query and key takes quadratic room, so each attention that uses it computes it anew.
bool isSharedMask(Operation *op, const llvm::MapVector<Group *, Demand> &users) {
  return isCheap(op) && llvm::all_of(users, [](const auto &user) {
           const auto &[group, demand] = user;
           auto isUsed = [&](Dim leaf) { return usesLeaf(demand.accesses.front().index, leaf); };
           return demand.allowed == Inline::Inner && !group->pair.empty() && llvm::all_of(group->pair, isUsed);
         });
}

/// Whether all but the first access to a gather read single elements of a row, as the choice of a pivot does.
bool isSampledGather(Operation *op, const Demand &demand) {
  return isa<graph::GatherOp>(op) && demand.accesses.size() <= kMostCopies &&
         llvm::all_of(llvm::drop_begin(demand.accesses), [](const Access &each) {
           return each.repeated && !each.index.empty() && each.index.back().constant();
         });
}

/// The index of the root's last long axis, along which its vectors will lie; 0 if there is none.
Dim vectorIndexOf(const Group &group) {
  auto found = llvm::find_if(llvm::reverse(group.root), [](Dim position) { return position != 0; });
  return found == group.root.rend() ? 0 : *found;
}

/// A small tensor that is stretched along the vectors, such as a value for each group of channels, would be gathered
/// again and again. In memory it is plain vectors. But an accelerator reads the scales of quantised weights as they
/// lie.
bool splitsVectors(Operation *op, const Group &group, const Demand &demand) {
  const Access &access = demand.accesses.front();
  auto isEven = [&](Dim position) { return position.coefficientOf(vectorIndexOf(group)).has_value(); };
  return isa<graph::BroadcastOp>(op) && access.repeated && !access.conditional && !llvm::all_of(access.index, isEven) &&
         !provablyLessEqual(typeOf(op->getOperand(0)).getNumElements(), 1) &&
         (group.device == Device::Cpu || !dependsOnConstantsAlone(op->getResult(0)));
}

/// An epilogue stores its vectors whole only if they lie along the root's. A transposing copy is quicker than a
/// scatter.
bool keepsVectors(const Group &group, const Access &access) {
  return access.index.empty() || access.index.back() == 0 || access.index.back().uses(vectorIndexOf(group));
}

/// Too few for threads to share. A reduction inside such a kernel is better off in one of its own.
bool hasFewResults(Operation *op) {
  constexpr int64_t kFew = 16;
  return provablyLessEqual(typeOf(op->getResult(0)).getNumElements(), kFew);
}

/// Whether the two halves of a pair are each read once, at the same row and column.
bool readsPair(Operation *op, const Accesses &accesses) {
  return isPair(op) && accesses.size() == 2 && accesses[1].oneToOne &&
         ArrayRef(accesses[0].index).drop_front() == ArrayRef(accesses[1].index).drop_front();
}

/// Bytes are read a word at a time. So the only views that a product of them reads in place are those that drop whole
/// words from the end of each row, and leave the rest of the row as it lies.
bool cutsRowsOfWords(Value bytes) {
  bool cuts = false;
  for (Operation *op = bytes.getDefiningOp(); op && isView(op); op = op->getOperand(0).getDefiningOp()) {
    ArrayRef<Dim> before = shapeOf(op->getOperand(0));
    auto slice = dyn_cast<graph::SliceOp>(op);
    if (before.empty() || mod(before.back(), kBytesInWord) != 0 || isa<graph::TransposeOp>(op) ||
        (slice && (slice.getStarts().back() != 0 || slice.getSteps().back() != 1)))
      return false;
    bool isShorter = before.back() != shapeOf(op->getResult(0)).back();
    // A reshape is free in any case.
    if (isShorter && !slice)
      return cuts && isa<graph::ReshapeOp>(op) && !isView(op->getOperand(0).getDefiningOp());
    cuts |= isShorter;
  }
  return cuts;
}

/// Whether an attention's scores are computed from a product, element by element. Its kernel then holds that product.
bool feedsScores(Operation *product) {
  Operation *end = findEpilogueEnd(product);
  Operation *reader = onlyReaderOf((end ? end : product)->getResult(0));
  Value scores = (end ? end : product)->getResult(0);
  for (; llvm::isa_and_present<graph::ReshapeOp>(reader); reader = onlyReaderOf(scores))
    scores = reader->getResult(0);
  auto attention = llvm::dyn_cast_if_present<graph::AttentionOp>(reader);
  return attention && attention.getScores() == scores;
}

const char *unless(bool fits, const char *obstacle) { return fits ? nullptr : obstacle; }

StringRef nameOf(const Group &group) {
  Operation *leader = group.anchor ? group.anchor : group.loop;
  return leader ? leader->getName().stripDialect() : "map";
}

class Planner {
public:
  Planner(mlir::func::FuncOp function, Precision precision)
      : stored(separateStoredValues(function)), recurrences(separateRecurrences(function, stored)) {
    llvm::DenseSet<Operation *> recurrent = setRecurrencesAside();
    function.getBody().walk([&](Operation *op) {
      if (!recurrent.contains(op))
        ops.push_back(op);
    });
    const llvm::DenseSet<Operation *> inLibraries = findLibraryCalls(precision);
    for (Operation *op : ops) {
      if (isContraction(op) && !inLibraries.contains(op))
        epilogueEnds.insert(findEpilogueEnd(op));
      if (auto conv = dyn_cast<graph::ConvOp>(op); conv && !stored.contains(conv))
        if (Operation *consumer = findDepthFirstConsumer(conv);
            consumer && deviceOf(op) == Device::Cpu && deviceOf(consumer) == Device::Cpu)
          depthFirst[consumer] = conv;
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
      group.ops.insert(llvm::find(group.ops, group.anchor), group.rangeOps.rbegin(), group.rangeOps.rend());
      mlir::func::CallOp call = outliner.outline(group.ops, nameOf(group));
      call->setDiscardableAttr(kBoundaryAttr, mlir::StringAttr::get(call.getContext(), group.boundary));
      group.ops.back()->replaceAllUsesWith(call);
    }
    for (ArrayRef<Operation *> recurrence : recurrences) {
      mlir::func::CallOp call = outliner.outline(recurrence, "recurrence");
      call->setDiscardableAttr(kBoundaryAttr, mlir::StringAttr::get(call.getContext(), "it is a whole recurrent loop"));
      recurrence.back()->replaceAllUsesWith(call);
      for (Operation *op : llvm::reverse(recurrence))
        op->erase();
    }
  }

private:
  /// Gives all their ops, which join no group.
  llvm::DenseSet<Operation *> setRecurrencesAside() {
    llvm::DenseSet<Operation *> aside;
    for (ArrayRef<Operation *> recurrence : recurrences) {
      for (Operation *op : recurrence)
        op->walk([&](Operation *each) { aside.insert(each); });
      Operation *loop = recurrence.front();
      llvm::SetVector<Value> read(loop->operand_begin(), loop->operand_end());
      mlir::getUsedValuesDefinedAbove(loop->getRegions(), read);
      for (Value value : read)
        inMemory.try_emplace(value, "a recurrent loop reads it");
    }
    return aside;
  }

  /// Has each call's tensors stored, and gives all the ops of the calls. A sum of two products goes to the later one.
  llvm::DenseSet<Operation *> findLibraryCalls(Precision precision) {
    llvm::DenseSet<Operation *> taken;
    // cuBLASLt does not say how exact its tanh is, so only 16 bits get that.
    auto isAllowed = [&](Operation *op) {
      return !taken.contains(op) && (!mapOf(op->getResult(0), graph::Function::Tanh) || halfFor(op, precision));
    };
    for (Operation *op : llvm::reverse(ops)) {
      if (deviceOf(op) != Device::Cuda || !isContraction(op) || taken.contains(op) || stored.contains(op->getResult(0)))
        continue;
      auto attention = dyn_cast<graph::AttentionOp>(op);
      std::optional<LibraryForm> form = attention ? formOfAttention(attention) : std::nullopt;
      if (suitsLibrary(op) && !feedsScores(op))
        form = formOfProduct(op, isAllowed);
      if (!form)
        continue;
      for (const LibraryTensor &tensor : form->tensors)
        inMemory.try_emplace(tensor.base, tensor.role == Role::Result ? "a library call can compute no more"
                                                                      : "a library call takes it from memory");
      taken.insert_range(llvm::make_filter_range(form->ops, std::not_fn(isView)));
      libraryCalls.try_emplace(form->end(), *form);
    }
    return taken;
  }

  void place(Operation *op) {
    if (!mlir::isPure(op) || op->getNumResults() != 1) {
      for (Value operand : op->getOperands())
        inMemory.try_emplace(operand, isa<mlir::func::ReturnOp>(op) ? "it is an output of the model"
                                      : isa<graph::BindOp>(op)      ? "the host reads sizes or a condition from it"
                                      : isEngineCall(op)            ? "an engine reads it"
                                                                    : "a branch or a loop passes it on");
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
    const char *boundary = inMemory.lookup(result);
    if (!boundary && renamesInput(op))
      boundary = "it is an input of the model";
    llvm::MapVector<Group *, Demand> readers = users;
    readers.remove_if([](const auto &user) { return user.second.isForRanges; });
    bool isCopied = isa<graph::MapOp, graph::GatherOp, graph::PadOp, graph::ConcatOp>(op);
    if (!boundary && (isCopied ? readers : users).size() > 1 && !isFree(op) && !isSharedMask(op, readers) &&
        !appliesPivot(op) && !movesPositions(op) && !isWidenedBytes(result))
      boundary = "several kernels read it";
    for (auto &[group, demand] : users)
      boundary = boundary ? boundary : obstacleTo(op, *group, demand);
    if (!boundary) {
      for (auto &[group, demand] : users)
        join(op, *group, demand);
    } else if (isa<graph::ReshapeOp>(op)) {
      inMemory.try_emplace(op->getOperand(0), boundary);
    } else {
      Group &group = groups.emplace_back(Group{loopIndex(shapeOf(isStore(op) ? op->getOperand(0) : result))});
      if (auto call = libraryCalls.find(result); call != libraryCalls.end())
        group.library = &call->second;
      group.device = deviceOf(op);
      group.boundary = boundary;
      Demand whole{.isForRanges = readers.empty() && !inMemory.contains(result)};
      whole.accesses.add({group.root});
      join(op, group, whole);
    }
  }

  /// Why `op` cannot join the group. Null if it can.
  const char *obstacleTo(Operation *op, const Group &group, const Demand &demand) const {
    if (group.library && group.library->ops.contains(op))
      return nullptr;
    bool isWidening = isWidenedBytes(op->getResult(0));
    if (demand.allowed == Inline::Nothing || (demand.allowed == Inline::Widened && !isWidening))
      return "its reader, a convolution, a forest or a product of bytes, takes this operand from memory";
    if (group.ops.size() >= kLargestGroup * (isFree(op) ? 2 : 1))
      return "its reader is as large as a kernel may be";
    if (const char *obstacle = obstacleOnDevice(op, group, demand))
      return obstacle;
    if (demand.allowed == Inline::Strided)
      return unless(isStridedView(op, group, demand), "a matmul or a gather reads it many times, and wants plain rows");
    if (isFree(op))
      return unless(!splitsVectors(op, group, demand), "its reader would have to gather it lane by lane");
    if (op->getBlock() != group.ops.front()->getBlock())
      return "its reader is inside a branch or a loop";
    if (isSequential(op) || isStore(op))
      return "a scan, a sort, a scatter, a forest, an encode, a pack or a part of a concat always ends its kernel";
    if (isContraction(op) || epilogueEnds.contains(op) || depthFirst.contains(op))
      return obstacleToProduct(op, group, demand);

    const Access &access = demand.accesses.front();
    constexpr const char *kRepeated = "its reader would compute it again and again";
    if (access.repeated && llvm::isa_and_present<graph::WindowOp>(group.loop) && narrowsToBytes(op))
      return kQuantised;
    if (isCheap(op))
      return unless(demand.accesses.size() <= kMostCopies, kRepeated);
    if ((demand.accesses.size() != 1 && !isSampledGather(op, demand)) || demand.allowed > Inline::Inner)
      return kRepeated;
    if (!isLoop(op))
      return unless(!access.repeated || ((perRow.contains(op) || demand.isForRanges) && !group.anchor), kRepeated);
    if (group.anchor)
      return "a reduction does not fit inside a product, a scan or a sort";
    if (!access.repeated)
      return unless(!access.nested || !hasFewResults(group.ops.front()) || hasFewResults(op),
                    "its reader has too few results for threads to share");
    auto axes = hoistingAxes(access, group.root);
    return unless(isa<graph::ReduceOp>(op) && axes && axes == group.rowAxes.value_or(*axes), kRepeated);
  }

  /// For a product, or the last map of its epilogue.
  const char *obstacleToProduct(Operation *op, const Group &group, const Demand &demand) const {
    constexpr const char *kOwnKernel =
        "a product ends with its elementwise maps, and its reader needs more than one of its results at a time";
    const Access &access = demand.accesses.front();
    bool once = demand.accesses.size() == 1;
    if (demand.allowed == Inline::Inner && (isContraction(op) || epilogueEnds.contains(op)))
      return unless(once && access.oneToOne && (isa<graph::MapOp>(op) || isInnerProduct(op, group, access)),
                    kOwnKernel);
    if (epilogueEnds.contains(op) && elementOf(op->getResult(0)).isInteger(8))
      return kQuantised;
    if (group.anchor || group.loop)
      return "its reader has a product or a reduction of its own";
    if (!access.oneToOne || (!once && (group.device != Device::Cpu || !readsPair(op, demand.accesses))))
      return kOwnKernel;
    return unless(keepsVectors(group, access), "its reader transposes it, which is quicker as a copy");
  }

  static bool isStridedView(Operation *op, const Group &group, const Demand &demand) {
    // Each step would touch another line. A copy costs less, unless few columns reuse it.
    constexpr int64_t kFewColumns = 64;
    if (auto transpose = dyn_cast<graph::TransposeOp>(op);
        transpose && llvm::isa_and_present<graph::MatmulOp>(group.anchor) &&
        transpose.getPermutation().back() != rankOf(transpose) - 1 &&
        !provablyLessEqual(shapeOf(group.anchor->getResult(0)).back(), kFewColumns))
      return false;
    auto isStrided = [&](Dim position) { return position.coefficientOf(group.depth).has_value(); };
    return isView(op) && llvm::all_of(demand.accesses, [&](const Access &each) {
             return llvm::all_of(operandIndex(op->getOpOperand(0), each.index), isStrided);
           });
  }

  const char *obstacleOnDevice(Operation *op, const Group &group, const Demand &demand) const {
    // A stretched constant is the work of no device.
    if (isScalarConstant(op) || (isa<graph::BroadcastOp>(op) && stored.contains(op->getOperand(0))))
      return nullptr;
    if (deviceOf(op) != group.device)
      return "its reader runs on another device";
    return unless(group.device == Device::Cpu || op->getNumOperands() <= 1 ||
                      group.inputs.size() + op->getNumOperands() <= kMostDeviceInputs,
                  "its reader has as many parameters as the device allows");
  }

  bool isInnerProduct(Operation *op, const Group &group, const Access &access) const {
    if (group.pair.empty())
      return depthFirst.lookup(group.anchor) == op;
    return isa<graph::MatmulOp>(op) && !group.hasInnerProduct &&
           ArrayRef(access.index).take_back(2) == ArrayRef(group.pair);
  }

  void join(Operation *op, Group &group, const Demand &demand) {
    (demand.isForRanges && group.anchor ? group.rangeOps : group.ops).push_back(op);
    group.inputs.erase(op->getResult(0));
    group.inputs.insert_range(op->getOperands());
    if (isContraction(op) || depthFirst.contains(op) || isSequential(op))
      return joinAnchor(op, group);
    if (auto insert = dyn_cast<graph::InsertOp>(op)) {
      if (insert.getWhole())
        inMemory.try_emplace(insert.getWhole(), "it is a part of a concat, which is written in place");
      return request(insert.getPart(), group, demand.accesses.front(), Inline::Anything);
    }
    if (auto pack = dyn_cast<graph::PackOp>(op)) {
      inMemory.try_emplace(pack.getSlots(), "it says where positions are packed");
      return request(pack.getInput(), group, demand.accesses.front(), Inline::Anything);
    }
    if (isLoop(op)) {
      group.loop = op;
      if (demand.accesses.front().repeated)
        group.rowAxes = hoistingAxes(demand.accesses.front(), group.root);
    }
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      // A gather may read one element any number of times.
      bool isGathered = isa<graph::GatherOp>(op) && operand.getOperandNumber() == 0;
      Inline allowed = isa<graph::UnpackOp, graph::PagesOp>(op) ? Inline::Nothing
                       : isGathered                             ? Inline::Strided
                                                                : demand.allowed;
      if (allowed == Inline::Widened && operand.getOperandNumber() > 0)
        allowed = Inline::Cheap;
      for (const Access &access : demand.accesses)
        request(operand.get(), group, operandAccess(operand, access, group.root), allowed, demand.isForRanges);
    }
  }

  void joinAnchor(Operation *op, Group &group) {
    group.hasInnerProduct = group.anchor != nullptr;
    group.anchor = group.anchor ? group.anchor : op;
    auto attention = dyn_cast<graph::AttentionOp>(op);
    for (mlir::OpOperand &operand : op->getOpOperands().take_front(attention ? 2 : op->getNumOperands())) {
      Index index;
      for (Dim size : shapeOf(operand.get()))
        index.push_back(Dim::index("operand" + std::to_string(nextIndex++), size));
      Inline allowed = isa<graph::ConvOp, graph::ForestOp>(op) ? Inline::Nothing : Inline::Cheap;
      if ((attention || depthFirst.contains(op)) && operand.getOperandNumber() == 0) {
        request(operand.get(), group, {.index = index}, Inline::Inner);
        if (attention)
          joinScores(attention, group, index);
        continue;
      }
      if (isa<graph::MatmulOp>(op) && operand.getOperandNumber() == 0 && !group.hasInnerProduct) {
        allowed = isByteProduct(op) && !cutsRowsOfWords(operand.get()) ? Inline::Nothing : Inline::Strided;
        group.depth = index.back();
      }
      if (isByteStencil(op) && operand.getOperandNumber() == 0 && group.device == Device::Cpu)
        allowed = Inline::Widened;
      if (isa<graph::ConvOp>(op) && libraryCalls.contains(withoutUpperBound(operand.get())))
        allowed = Inline::Cheap;
      request(operand.get(), group, {.index = index, .oneToOne = false, .repeated = true}, allowed);
    }
  }

  /// `index` is that of a score.
  void joinScores(graph::AttentionOp attention, Group &group, Index index) {
    group.pair = Index(ArrayRef(index).take_back(2));
    if (!attention.getVisible())
      return;
    request(attention.getVisible(), group, {.index = index}, Inline::Inner, /*isForRanges=*/true);
    index.back() = 0;
    for (Value bound : {attention.getFirst(), attention.getEnd()})
      request(bound, group, {.index = index}, Inline::Inner, /*isForRanges=*/true);
  }

  void request(Value value, Group &group, const Access &access, Inline allowed, bool isForRanges = false) {
    Demand &demand = demands[value][&group];
    demand.isForRanges &= isForRanges;
    demand.accesses.add(access);
    demand.allowed = std::max(demand.allowed, allowed);
  }

  llvm::DenseSet<Value> stored;
  std::vector<SmallVector<Operation *>> recurrences;
  SmallVector<Operation *> ops;
  /// Where a contraction's kernel should end: work that overlaps with its arithmetic costs the least.
  llvm::DenseSet<Operation *> epilogueEnds;
  /// Reductions and the maps on their results, which a kernel computes once for a whole row.
  llvm::DenseSet<Operation *> perRow;
  /// The stencils that are anchors, and the convolution inside each.
  llvm::DenseMap<Operation *, Operation *> depthFirst;
  /// What must be stored, and why.
  llvm::DenseMap<Value, const char *> inMemory;
  llvm::DenseMap<Value, llvm::MapVector<Group *, Demand>> demands;
  /// By the last value of each.
  llvm::DenseMap<Value, LibraryForm> libraryCalls;
  std::deque<Group> groups;
  int64_t nextIndex = 0;
};

} // namespace

void fuse(mlir::ModuleOp module, Precision precision) {
  mlir::func::FuncOp main = mainOf(module);
  removeRedundantOps(main);
  Planner(main, precision).outlineGroups(module);
  removeRedundantOps(main);
}

} // namespace pliant
