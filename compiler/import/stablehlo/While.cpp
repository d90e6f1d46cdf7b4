// `while`. StableHLO carries every value that a loop touches, so this finds those that need not be carried.
#include "compiler/import/Loop.h"
#include "compiler/import/stablehlo/Op.h"

namespace pliant::importer::hlo {
namespace {

/// A carried value that the loop never reads, and of which each trip replaces a row: the stacked result of a `scan`.
/// To carry it would be to copy it on each trip. So the rows are collected, and written afterwards in the same order.
class Log {
public:
  static std::optional<Log> find(Op &loop, size_t number) {
    mlir::Block &body = loop.region(1).front(), &condition = loop.region(0).front();
    if (number >= condition.getNumArguments() || !condition.getArgument(number).use_empty())
      return std::nullopt;
    mlir::OpOperand *use = onlyStep(body.getArgument(number), body.back().getOperand(number));
    Operation *call = nullptr;
    if (use && kindOf(use->getOwner()) == "func.call") {
      call = use->getOwner();
      auto callee = loop.frame.program.functions.lookup<mlir::func::FuncOp>(fieldsOf(call).word("callee"));
      if (!callee || callee.isExternal() || callee.getNumArguments() != call->getNumOperands() ||
          callee.front().back().getNumOperands() != 1)
        return std::nullopt;
      use = onlyStep(callee.getArgument(use->getOperandNumber()), callee.front().back().getOperand(0));
    }
    if (!use || kindOf(use->getOwner()) != "dynamic_update_slice" || use->getOperandNumber() != 0 ||
        use->getOwner()->getNumOperands() < 3)
      return std::nullopt;
    ArrayRef<int64_t> row = tensorTypeOf(use->getOwner()->getOperand(1)).getShape();
    return !row.empty() && row.front() == 1 ? std::optional(Log(number, call, use->getOwner())) : std::nullopt;
  }

  /// What the trip that ran in `body` has written, and where.
  Tensors entry(Frame &body) {
    Frame called(body.program, nullptr, false);
    if (call)
      called.run(*update->getParentRegion(), Op(call, body).inputs());
    Op op(update, call ? called : body);
    Tensor whole = op.input(0), row = op.input(1);
    spans = llvm::map_to_vector(llvm::zip(row.shape(), whole.shape()),
                                [](auto sizes) { return std::get<0>(sizes) == std::get<1>(sizes); });
    return {row, vectorOf(op.emitter(), clampedStarts(op, whole, 2, row.shape()))};
  }

  Tensor replay(Tensor whole, Tensor rows, Tensor starts) const {
    Tensors indices;
    Axes sources, rowAxes = otherAxes(rows.rank(), 0);
    for (auto [axis, spansIt] : llvm::zip(rowAxes, spans)) {
      sources.push_back(spansIt && axis > 1 ? axis : -1);
      if (sources.back() < 0)
        indices.push_back(starts.at(1, axis - 1).unsqueeze(rowAxes) + rows.positions(axis));
    }
    return whole.scatter(indices, sources, rows).labelled(whole.dataType());
  }

  size_t number;

private:
  Log(size_t number, Operation *call, Operation *update) : number(number), call(call), update(update) {}

  /// The only use of `from`, if that gives `to` and nothing else, and `to` too is used once.
  static mlir::OpOperand *onlyStep(Value from, Value to) {
    Operation *step = to.getDefiningOp();
    bool holds = from.hasOneUse() && to.hasOneUse() && step == *from.user_begin() && step->getNumResults() == 1;
    return holds ? &*from.use_begin() : nullptr;
  }

  Operation *call, *update;
  SmallVector<bool> spans; ///< For each axis, whether a row covers all of it.
};

} // namespace

/// Values that the body hands on as they are stay outside the loop, so that weights are still constants in it.
Tensors importWhile(Op &op) {
  Tensors all = op.inputs();
  mlir::Block &body = op.region(1).front();
  if (body.getNumArguments() != all.size() || body.back().getNumOperands() != all.size())
    refuse("its body must take and give ", std::ssize(all), " values");
  SmallVector<size_t> changing;
  std::vector<Log> logs;
  for (size_t number = 0; number < all.size(); ++number)
    if (std::optional<Log> log = Log::find(op, number))
      logs.push_back(*log);
    else if (body.back().getOperand(number) != body.getArgument(number))
      changing.push_back(number);

  auto with = [&](const Tensors &state) {
    Tensors whole = all;
    for (auto [number, tensor] : llvm::zip(changing, state))
      whole[number] = tensor;
    return whole;
  };
  auto changed = [&](const Tensors &whole) {
    return llvm::map_to_vector<2>(changing, [&](size_t number) {
      return whole[number].conform(all[number].shape(), "a carried value").labelled(all[number].dataType());
    });
  };
  auto goesOn = [&](const Tensors &whole) { return op.run(0, whole, 1)[0].expectBooleans().onlyElement(); };
  auto trip = [&](Dim, const Tensors &state) {
    Frame frame(op.frame.program, &op.frame, false);
    Tensors next = changed(frame.run(op.region(1), with(state))), rows;
    for (Log &log : logs)
      rows.append(log.entry(frame));
    return Trip{next, rows, goesOn(with(next))};
  };
  Looped looped = repeat(op.emitter(), kAnySize.most, changed(all), trip, goesOn(all));
  Tensors results = with(looped.state);
  for (auto [position, log] : llvm::enumerate(logs))
    results[log.number] = log.replay(all[log.number], looped.stacked[2 * position], looped.stacked[2 * position + 1]);
  return results;
}

} // namespace pliant::importer::hlo
