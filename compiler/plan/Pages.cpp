#include "compiler/plan/Pages.h"

#include "compiler/analysis/HalfNodes.h"
#include "compiler/analysis/ShapeArithmetic.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Host.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/TensorRt.h"
#include "compiler/plan/RoundingRules.h"
#include "compiler/rewrite/Stored.h"

#include "llvm/ADT/SetVector.h"

namespace pliant {
namespace {

using mlir::func::FuncOp;

/// None if its users are on different devices.
std::optional<Device> deviceOfUsers(Value value) {
  auto devices = llvm::map_to_vector(value.getUsers(), [](Operation *user) { return deviceOf(user); });
  return devices.empty() ? Device::Cpu : llvm::all_equal(devices) ? std::optional(devices[0]) : std::nullopt;
}

/// The slice that cuts a cache to its length belongs to no node, so no pin has taken it to where it is read.
void moveViewsToReaders(Value cache) {
  for (Operation *view : cache.getUsers()) {
    if (!isView(view) || !llvm::all_of(view->getUsers(), isTensorOp))
      continue;
    moveViewsToReaders(view->getResult(0));
    if (std::optional<Device> device = deviceOfUsers(view->getResult(0)); device == Device::Cpu)
      view->removeDiscardableAttr(kDeviceAttr);
    else if (device)
      view->setDiscardableAttr(kDeviceAttr, mlir::Builder(view).getStringAttr(printValue(*device)));
  }
}

/// Whether products read it, and no map on the way can make more of a rounding than its share of each element. A
/// difference of positions would.
bool servesProducts(Value cache) {
  using enum graph::Function;
  bool isMultiplied = false;
  llvm::SetVector<Value> reached;
  reached.insert(cache);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *user : Value(reached[next]).getUsers()) {
      auto map = dyn_cast<graph::MapOp>(user);
      if (map && !llvm::is_contained({Cast, Div, Mul, Neg, Select}, map.getFunction()))
        return false;
      isMultiplied |= isa<graph::MatmulOp, graph::AttentionOp>(user);
      if (map || isView(user) || isa<graph::ConcatOp>(user))
        reached.insert(user->getResult(0));
    }
  return isMultiplied;
}

/// The outputs, among those of the `caches`, of the ones that an accelerator may keep in 16 bits.
llvm::DenseSet<unsigned> findHalvable(FuncOp main, const llvm::MapVector<unsigned, host::StateAttr> &caches,
                                      Precision precision) {
  SmallVector<unsigned> candidates;
  for (auto [output, state] : caches) {
    Value cache = main.getArgument(state.getInput());
    if (halfFor(main, precision) && elementOf(cache).isF32() &&
        deviceOfUsers(cache).value_or(Device::Cpu) != Device::Cpu && servesProducts(cache))
      candidates.push_back(output);
  }
  if (candidates.empty())
    return {};
  const llvm::DenseSet<Value> constants = separateStoredValues(main);
  RoundingRules rules(main, constants, precision);
  llvm::erase_if(candidates, [&](unsigned output) {
    return !rules.mayRoundCache(main.getArgument(caches.lookup(output).getInput()),
                                main.front().getTerminator()->getOperand(output));
  });
  return {candidates.begin(), candidates.end()};
}

class PagedCache {
public:
  PagedCache(FuncOp main, unsigned output, Device device)
      : main(main), output(output), state(main.getResultAttrOfType<host::StateAttr>(output, kFeedsAttr)),
        cache(main.getArgument(state.getInput())), device(device) {}

  /// Returns the number of the new argument.
  unsigned addTable() {
    mlir::Builder b(main);
    std::string name = shapeOf(main.getArgument(state.getLength())).front().str() + ".pages" +
                       (device == Device::Cpu ? "" : "." + printValue(device));
    unsigned number = main.getNumArguments();
    auto attributes = b.getDictionaryAttr({{kPortNameAttr, b.getStringAttr(name)}, {kPageTableAttr, b.getUnitAttr()}});
    (void)main.insertArgument(number, graph::TensorType::get(b.getI64Type(), Dim::symbol(name)), attributes,
                              b.getUnknownLoc());
    if (device != Device::Cpu)
      main.setArgAttr(number, kDeviceAttr, deviceName());
    return number;
  }

  void readThrough(unsigned table, Type half) {
    Type element = elementOf(cache);
    if (half)
      halve(half);
    // A kernel's parameters are in the order of their first use, which is part of its signature.
    for (mlir::OpOperand &use : llvm::make_early_inc_range(cache.getUses())) {
      GraphBuilder b(use.getOwner());
      Value pages = placed(b.make<graph::PagesOp>(elementOf(cache), shapeOf(cache), cache, main.getArgument(table),
                                                  state.getAxis(), state.getWindow() >= 0));
      use.set(elementOf(cache) == element ? pages : placed(b.convert(pages, element)));
    }
    main.setResultAttr(output, kFeedsAttr,
                       host::StateAttr::get(main.getContext(), state.getInput(), state.getAxis(), state.getLength(),
                                            state.getWindow(), state.getOnce(), table));
    if (device != Device::Cpu)
      main.setArgAttr(cache.getArgNumber(), kDeviceAttr, deviceName());
  }

private:
  mlir::StringAttr deviceName() { return mlir::Builder(main).getStringAttr(printValue(device)); }

  Value placed(Value value) {
    if (device != Device::Cpu)
      value.getDefiningOp()->setDiscardableAttr(kDeviceAttr, deviceName());
    return value;
  }

  void halve(Type half) {
    Operation *results = main.front().getTerminator();
    cache.setType(graph::TensorType::get(half, shapeOf(cache)));
    narrow(results->getOpOperand(output), half);
    main.setType(
        mlir::FunctionType::get(main.getContext(), main.front().getArgumentTypes(), results->getOperandTypes()));
    main.setArgAttr(cache.getArgNumber(), kHalvedPortAttr, mlir::UnitAttr::get(main.getContext()));
    main.setResultAttr(output, kHalvedPortAttr, mlir::UnitAttr::get(main.getContext()));
  }

  /// The run's own concat reads the new positions as they are stored, so one kernel makes them, in one form.
  void narrow(mlir::OpOperand &exit, Type half) {
    Value wide = exit.get();
    if (auto branch = wide.getDefiningOp<graph::IfOp>(); branch && wide.hasOneUse()) {
      for (mlir::Region &arm : branch->getRegions())
        narrow(arm.front().getTerminator()->getOpOperand(cast<mlir::OpResult>(wide).getResultNumber()), half);
      return wide.setType(graph::TensorType::get(half, shapeOf(wide)));
    }
    GraphBuilder b(wide.getLoc(), main.getContext());
    b.setInsertionPointAfterValue(wide);
    exit.set(placed(b.convert(wide, half)));
    wide.replaceUsesWithIf(placed(b.convert(exit.get(), elementOf(wide))), [&](mlir::OpOperand &use) {
      return isa<graph::ConcatOp>(use.getOwner()) && deviceOf(use.getOwner()) == device;
    });
  }

  FuncOp main;
  unsigned output;
  host::StateAttr state;
  mlir::BlockArgument cache;
  Device device;
};

} // namespace

void pageCaches(mlir::ModuleOp module, Precision precision) {
  FuncOp main = mainOf(module);
  if (!clustersOf(module).empty())
    return;
  llvm::MapVector<unsigned, host::StateAttr> caches; // By their outputs.
  llvm::DenseSet<int64_t> inOnePiece;                // Lengths, by the inputs that give them.
  for (unsigned number : llvm::seq(main.getNumResults()))
    if (auto state = main.getResultAttrOfType<host::StateAttr>(number, kFeedsAttr);
        state && state.getLength() >= 0 && state.getTable() < 0) {
      caches[number] = state;
      moveViewsToReaders(main.getArgument(state.getInput()));
      if (!deviceOfUsers(main.getArgument(state.getInput())))
        inOnePiece.insert(state.getLength());
    }
  const llvm::DenseSet<unsigned> halvable = findHalvable(main, caches, precision);
  std::map<std::pair<int64_t, Device>, unsigned> tables;
  for (auto [number, state] : caches) {
    if (inOnePiece.contains(state.getLength()))
      continue;
    Device device = deviceOfUsers(main.getArgument(state.getInput())).value();
    PagedCache cache(main, number, device);
    auto [table, isNew] = tables.try_emplace({state.getLength(), device});
    if (isNew)
      table->second = cache.addTable();
    cache.readThrough(table->second, halvable.contains(number) ? halfFor(main, precision) : Type());
  }
}

} // namespace pliant
