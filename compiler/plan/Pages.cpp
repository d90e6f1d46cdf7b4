#include "compiler/plan/Pages.h"

#include "compiler/ir/Builder.h"
#include "compiler/ir/Host.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/TensorRt.h"

namespace pliant {

static unsigned addTable(mlir::func::FuncOp main, Dim length) {
  mlir::Builder b(main);
  std::string name = length.str() + ".pages";
  unsigned number = main.getNumArguments();
  auto attributes = b.getDictionaryAttr({{kPortNameAttr, b.getStringAttr(name)}, {kPageTableAttr, b.getUnitAttr()}});
  (void)main.insertArgument(number, graph::TensorType::get(b.getI64Type(), Dim::symbol(name)), attributes,
                            b.getUnknownLoc());
  return number;
}

static void readThrough(Value table, Value cache, host::StateAttr state) {
  // A kernel's parameters are in the order of their first use, which is part of its signature.
  for (mlir::OpOperand &use : llvm::make_early_inc_range(cache.getUses()))
    use.set(GraphBuilder(use.getOwner())
                .make<graph::PagesOp>(elementOf(cache), shapeOf(cache), cache, table, state.getAxis(),
                                      state.getWindow() >= 0));
}

void pageCaches(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  bool leavesCpu = false;
  main.getBody().walk([&](Operation *op) { leavesCpu |= isEngineCall(op) || deviceOf(op) != Device::Cpu; });
  if (leavesCpu)
    return;
  std::map<int64_t, unsigned> tables; // By the input that gives the length.
  for (unsigned number : llvm::seq(main.getNumResults())) {
    auto state = main.getResultAttrOfType<host::StateAttr>(number, kFeedsAttr);
    if (!state || state.getLength() < 0 || state.getTable() >= 0)
      continue;
    auto [table, isNew] = tables.try_emplace(state.getLength());
    if (isNew)
      table->second = addTable(main, shapeOf(main.getArgument(state.getLength())).front());
    readThrough(main.getArgument(table->second), main.getArgument(state.getInput()), state);
    main.setResultAttr(number, kFeedsAttr,
                       host::StateAttr::get(main.getContext(), state.getInput(), state.getAxis(), state.getLength(),
                                            state.getWindow(), state.getOnce(), table->second));
  }
}

} // namespace pliant
