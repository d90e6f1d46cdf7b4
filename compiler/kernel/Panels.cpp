#include "compiler/kernel/Panels.h"

#include "compiler/ir/Access.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Symbols.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::kernel {
namespace {

/// On the parameter that holds the panels.
constexpr llvm::StringLiteral kPackedAttr = "pliant.packed";

/// The views between a right operand and its panels.
struct PanelViews {
  explicit PanelViews(const Product &product) : original(shapeOf(product.right)) {
    Dim batch = pliant::product(product.batch), steps = product.steps();
    bool groupsInside = isa<graph::ConvOp>(product.op);
    split = groupsInside ? Shape{steps, batch, product.columns} : Shape{batch, steps, product.columns};
    padded = {split[0], split[1], product.panels() * kPanel};
    tiled = {split[0], split[1], product.panels(), kPanel};
    order = {groupsInside, 2, !groupsInside, 3};
  }

  Value pack(GraphBuilder &b, Value value) const {
    value = b.pad(b.reshape(value, split), b.full(elementOf(value), {}, 0), {0, 0, 0}, padded);
    return b.transpose(b.reshape(value, tiled), order);
  }

  Value unpack(GraphBuilder &b, Value value) const {
    value = b.reshape(b.transpose(value, invertPermutation(order)), padded);
    return b.reshape(b.slice(value, {0, 0, 0}, split), original);
  }

  Shape original, split, padded, tiled;
  SmallVector<int64_t> order;
};

/// Whether the operand's memory runs along its steps and not its columns, as a transposed one's does.
bool runsAlongSteps(const Product &product) {
  if (isa<graph::ConvOp>(product.op))
    return false;
  Index index = loopIndex(shapeOf(product.right));
  Dim step = index.end()[-2], column = index.back();
  for (auto &[tensor, accesses] : collectAccesses({product.right, index}))
    for (const Access &access : accesses)
      if (Dim offset = offsetOf(access.index, shapeOf(tensor));
          isa<mlir::BlockArgument>(tensor) && offset.coefficientOf(step) == Dim(1) && offset.uses(column))
        return true;
  return false;
}

/// Each round interleaves vector i with vector i + width/2, and log2(width) rounds make a transpose.
Values transposeSquare(Emitter &emit, Values vectors) {
  int64_t width = emit.width, half = width / 2;
  for (int64_t round = 1; round < width; round *= 2) {
    Values mixed;
    for (int64_t row = 0; row < width; ++row) {
      SmallVector<int64_t> lanes;
      for (int64_t lane = 0; lane < width; ++lane)
        lanes.push_back(row % 2 * half + lane / 2 + lane % 2 * width);
      mixed.push_back(mlir::vector::ShuffleOp::create(emit.b, vectors[row / 2], vectors[row / 2 + half], lanes));
    }
    vectors = mixed;
  }
  return vectors;
}

} // namespace

bool canPackAhead(mlir::func::FuncOp function) {
  auto parameter = dyn_cast<mlir::BlockArgument>(findAnchor(function)->getOperand(1));
  return parameter && parameter.hasOneUse() && function.getArgAttr(parameter.getArgNumber(), kConstantAttr);
}

void packAhead(mlir::func::FuncOp function, ArrayRef<mlir::func::CallOp> calls) {
  Product product(findAnchor(function));
  PanelViews views(product);
  auto parameter = cast<mlir::BlockArgument>(product.right);
  for (mlir::func::CallOp call : calls) {
    GraphBuilder b(call);
    call.setOperand(parameter.getArgNumber(), views.pack(b, call.getOperand(parameter.getArgNumber())));
  }
  parameter.setType(graph::TensorType::get(elementOf(parameter), permute<Dim>(views.tiled, views.order)));
  GraphBuilder b(product.op);
  product.op->setOperand(1, views.unpack(b, parameter));
  function.setType(b.getFunctionType(function.front().getArgumentTypes(), function.getResultTypes()));
  function.setArgAttr(parameter.getArgNumber(), kPackedAttr, b.getUnitAttr());
}

Value findPackedParameter(const Product &product) {
  auto parameter = dyn_cast<mlir::BlockArgument>(skipViews({product.right, Index(rankOf(product.right), 0)}).tensor);
  auto function = product.op->getParentOfType<mlir::func::FuncOp>();
  return parameter && function.getArgAttr(parameter.getArgNumber(), kPackedAttr) ? parameter : nullptr;
}

void packBlock(Kernel &kernel, const Product &product, ArrayRef<Dim> batchIndex, const Block &block,
               const Buffer &panels, Dim capacity) {
  Emitter &emit = kernel.emit;
  int64_t width = emit.width;
  auto read = [&](Dim step, Dim column) {
    return Values{emit.splat(kernel.element(product.right, product.rightIndex(batchIndex, step, column)))};
  };
  auto write = [&](Dim vector, Dim step, Value value) {
    emit.storeVector(panels, panelOffset(vector, width, capacity) + step * kPanel, value);
  };

  if (!runsAlongSteps(product)) {
    emit.loop(block.steps, [&](Dim step) {
      Dim source = emit.nameIndex(block.firstStep + step, product.steps());
      emit.loop(block.vectors, [&](Dim vector) {
        auto readColumns = [&](Dim column) { return read(source, column); };
        write(vector, step, emit.atVector(product.columns, block.firstVector + vector, true, readColumns)[0]);
      });
    });
    return;
  }
  emit.loop(block.vectors, [&](Dim vector) {
    emit.loop(ceilDiv(block.steps, width), [&](Dim square) {
      Values lines;
      for (int64_t lane = 0; lane < width; ++lane) {
        Dim column =
            emit.nameIndex(min((block.firstVector + vector) * width + lane, product.columns - 1), product.columns);
        auto readSteps = [&](Dim step) { return read(step, column); };
        lines.push_back(emit.atVector(product.steps(), floorDiv(block.firstStep, width) + square, true, readSteps)[0]);
      }
      for (auto [step, line] : llvm::enumerate(transposeSquare(emit, lines)))
        write(vector, square * width + static_cast<int64_t>(step), line);
    });
  });
}

} // namespace pliant::kernel
