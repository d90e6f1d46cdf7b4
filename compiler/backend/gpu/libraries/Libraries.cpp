#include "compiler/backend/gpu/libraries/Libraries.h"

#include "compiler/ir/Builder.h"
#include "compiler/ir/Encoding.h"

namespace pliant::gpu {
namespace {

using mlir::func::FuncOp;

/// The parameter whose memory `value` is.
mlir::BlockArgument parameterBehind(FuncOp function, Value value) {
  if (auto transpose = value.getDefiningOp<graph::TransposeOp>()) {
    auto parameter = dyn_cast<mlir::BlockArgument>(transpose.getInput());
    return parameter && function.getArgAttr(parameter.getArgNumber(), kReorderedAttr) ? parameter : nullptr;
  }
  return dyn_cast<mlir::BlockArgument>(value);
}

/// cuDNN takes two spatial axes, and the same padding at both ends of each.
void describeConvolution(graph::ConvOp conv, LibraryCall &call) {
  ArrayRef<Dim> input = shapeOf(conv.getInput()), result = shapeOf(conv);
  call.sizes = {input[0], input.back(), result.back(), static_cast<int64_t>(conv.getGroups())};
  if (input.size() == 3)
    call.sizes.append({1, 1, 1, 0, 1, 1});
  for (auto [axis, stride, dilation, low] : llvm::enumerate(conv.getStrides(), conv.getDilations(), conv.getLow())) {
    Dim taps = shapeOf(conv.getFilter())[axis], room = input[axis + 1] + 2 * low - (taps - 1) * dilation - 1;
    call.sizes.append({input[axis + 1], result[axis + 1], taps, low, stride, dilation});
    call.guard = min(call.guard, min(low, -abs(floorDiv(room, stride) + 1 - result[axis + 1])));
  }
}

/// cuDNN wants a filter's output channels first. Makes the function take it so, and its callers upload it so.
void reorderFilter(FuncOp function, ArrayRef<mlir::func::CallOp> calls, const CompilationInfo &) {
  auto conv = returnedBy(function).getDefiningOp<graph::ConvOp>();
  auto filter = dyn_cast<mlir::BlockArgument>(conv.getFilter());
  if (!filter)
    return;
  auto order = llvm::to_vector(llvm::seq(rankOf(filter)));
  std::rotate(order.begin(), order.end() - 1, order.end());
  for (mlir::func::CallOp call : calls) {
    GraphBuilder b(call);
    mlir::OpOperand &given = call->getOpOperand(filter.getArgNumber());
    Value constant = underlying(given.get()).getDefiningOp<plan::UploadOp>().getInput();
    Value reordered = b.transpose(b.reshape(constant, shapeOf(given.get())), order);
    auto upload = plan::UploadOp::create(b, reordered.getType(), reordered);
    setDevice(upload, Device::Cuda);
    given.set(upload);
  }
  filter.setType(graph::TensorType::get(elementOf(filter), permute(shapeOf(filter), order)));
  function.setType(
      mlir::FunctionType::get(function.getContext(), function.front().getArgumentTypes(), function.getResultTypes()));
  function.setArgAttr(filter.getArgNumber(), kReorderedAttr, mlir::UnitAttr::get(function.getContext()));
  conv.getFilterMutable().set(GraphBuilder(conv).transpose(filter, invertPermutation(order)));
}

template <GeneratorId Library>
bool isCallOf(FuncOp function) {
  std::optional<LibraryCall> call = findLibraryCall(function);
  return call && call->generator == Library;
}

Launchable emitCall(const Job &job) {
  LibraryCall call = *findLibraryCall(job.function);
  return {.entry = job.entry, .tasks = 1, .buffers = call.buffers, .sizes = call.sizes};
}

} // namespace

Dim smallnessOf(FuncOp function) {
  constexpr int64_t kLargest = 1 << 29;
  Shape sizes;
  auto add = [&](Dim size) {
    if (provablyLessEqual(size, kLargest) ||
        llvm::any_of(sizes, [&](Dim other) { return provablyLessEqual(size, other); }))
      return;
    llvm::erase_if(sizes, [&](Dim other) { return provablyLessEqual(other, size); });
    sizes.push_back(size);
  };
  for (Operation &op : function.front()) {
    for (Value operand : op.getOperands())
      add(typeOf(operand).getNumElements());
    if (auto low = op.getAttrOfType<graph::DimsAttr>("low"))
      for (Dim padding : low.getDims())
        add(abs(padding));
  }
  Dim smallness = 0;
  for (Dim size : sizes)
    smallness = min(smallness, kLargest - size);
  return smallness;
}

std::optional<LibraryCall> findLibraryCall(FuncOp function) {
  Operation *op = returnedBy(function).getDefiningOp();
  if (deviceOf(function) != Device::Cuda || !llvm::isa_and_present<graph::MatmulOp, graph::ConvOp>(op) ||
      !elementOf(op->getResult(0)).isF32())
    return std::nullopt;
  mlir::BlockArgument left = parameterBehind(function, op->getOperand(0)),
                      right = parameterBehind(function, op->getOperand(1));
  auto conv = dyn_cast<graph::ConvOp>(op);
  if (!left || !right ||
      (conv && (rankOf(conv) > 4 || left == right || !function.getArgAttr(right.getArgNumber(), kConstantAttr))))
    return std::nullopt;
  LibraryCall call{conv ? GeneratorId::Cudnn : GeneratorId::CublasLt,
                   smallnessOf(function),
                   {left.getArgNumber(), right.getArgNumber(), countTensorParameters(function)}};
  for (Value tensor : {op->getOperand(0), op->getOperand(1), Value(op->getResult(0))})
    call.guard = min(call.guard, typeOf(tensor).getNumElements() - 1);
  ArrayRef<Dim> shape = shapeOf(op->getResult(0));
  if (conv) {
    describeConvolution(conv, call);
  } else {
    // The batch is one axis of a grid.
    constexpr int64_t kLargestBatch = 65535;
    call.sizes = {product(shape.drop_back(2)), shape.end()[-2], shape.back(), shapeOf(left).back()};
    call.guard = min(call.guard, kLargestBatch - call.sizes[0]);
  }
  if (lhsEncodingOf(op))
    call.sizes.push_back(1);
  return call;
}

// Only chooseVariants configures these, since they need generated code behind them.
const Generator kCublasLt{.matches = isCallOf<GeneratorId::CublasLt>, .emit = emitCall};
const Generator kCudnn{.matches = isCallOf<GeneratorId::Cudnn>, .prepare = reorderFilter, .emit = emitCall};

} // namespace pliant::gpu
