#include "compiler/analysis/LibraryForm.h"

#include "compiler/analysis/Gelu.h"
#include "compiler/analysis/Splat.h"
#include "compiler/analysis/Stencils.h"
#include "compiler/ir/Builder.h"

namespace pliant {
namespace {

using graph::Function;

bool isSingle(Dim size) { return size.range().most <= 1; }

/// [1, batch, rows, columns]
Shape matrixSizes(ArrayRef<Dim> shape) { return {1, product(shape.drop_back(2)), shape.end()[-2], shape.back()}; }

/// How the source of a batch of matrices lies, if all the batch's axes together have one stride.
std::optional<LibraryTensor> matricesIn(const Source &source, ArrayRef<Dim> shape, Role role) {
  std::optional<Strides> strides = stridesOf(source.offset(), loopIndex(shape));
  if (!strides)
    return std::nullopt;
  Dim step, inner = 1;
  for (size_t axis = shape.size() - 2; axis-- > 0;) {
    if (inner == 1 && isSingle(shape[axis]))
      continue;
    if (inner == 1)
      step = strides->steps[axis];
    else if (!isSingle(shape[axis]) && strides->steps[axis] != step * inner)
      return std::nullopt;
    inner = inner * shape[axis];
  }
  if (!provablyLessEqual(0, step))
    return std::nullopt;
  return LibraryTensor{role, source.element.tensor, strides->offset, matrixSizes(shape),
                       Shape{0, step, strides->steps.end()[-2], strides->steps.back()}};
}

/// Whether its elements are neighbours along one axis, and its lines, along the other, do not overlap.
bool liesAlong(const LibraryTensor &matrix, size_t axis) {
  const size_t other = axis == 3 ? 2 : 3;
  return (isSingle(matrix.sizes[axis]) || matrix.strides[axis] == 1) &&
         (isSingle(matrix.sizes[other]) || provablyLessEqual(matrix.sizes[axis], matrix.strides[other]));
}

/// [images, channels, height, width] of a channel-last tensor. With one spatial axis, the height is 1.
LibraryTensor imagesIn(Value base, ArrayRef<Dim> shape, Role role) {
  Dim channels = shape.back(), width = shape.end()[-2], height = shape.size() == 4 ? shape[1] : 1;
  return {
      role, base, 0, {shape[0], channels, height, width}, {height * width * channels, 1, width * channels, channels}};
}

LibraryTensor plainMatricesIn(Value base, Role role) {
  Shape sizes = matrixSizes(shapeOf(base));
  return {role, base, 0, sizes, {0, sizes[2] * sizes[3], sizes[3], 1}};
}

class Matcher {
public:
  Matcher(Operation *product, OpFilter isAllowed)
      : product(product), conv(dyn_cast<graph::ConvOp>(product)), isAllowed(isAllowed),
        shape(shapeOf(product->getResult(0))), loops(loopIndex(shape)) {
    form.formula = conv ? LibraryFormula::Convolution : LibraryFormula::Matmul;
    form.ops.insert(product);
    Value result = product->getResult(0);
    form.tensors.push_back(conv ? imagesIn(result, shape, Role::Result) : plainMatricesIn(result, Role::Result));
    if (conv)
      describeConvolution();
    else
      describeMatmul();
  }

  LibraryForm withEpilogue() {
    LibraryForm longest = form;
    for (Element at{product->getResult(0), loops}; form.activation == Activation::None && advance(at);)
      // Without a bias, cuDNN would have to compile a kernel.
      if (!at.tensor.getDefiningOp<graph::ReshapeOp>() && (!conv || form.find(Role::Bias))) {
        form.tensors.front().base = at.tensor;
        longest = form;
      }
    return longest;
  }

private:
  void describeMatmul() {
    // The batch is one axis of a grid.
    constexpr int64_t kLargestBatch = 65535;
    form.guard = min(0, kLargestBatch - matrixSizes(shape)[1]);
    for (auto [role, operand] : llvm::zip(std::array{Role::Left, Role::Right}, product->getOperands())) {
      ArrayRef<Dim> own = shapeOf(operand);
      for (const auto sources = sourcesOf({operand, loopIndex(own)}, product);
           const Source &source : llvm::reverse(sources))
        if (auto matrices = matricesIn(source, own, role);
            matrices && (liesAlong(*matrices, 3) || liesAlong(*matrices, 2))) {
          take(*matrices, source);
          break;
        }
      if (!form.find(role))
        form.tensors.push_back(plainMatricesIn(operand, role));
    }
  }

  void describeConvolution() {
    ArrayRef<Dim> input = shapeOf(conv.getInput()), filter = shapeOf(conv.getFilter());
    form.tensors.push_back(imagesIn(conv.getInput(), input, Role::Left));
    form.tensors.push_back(imagesIn(conv.getFilter(), permute(filter, outputsFirst(conv.getFilter())), Role::Right));
    // A filter that a kernel computes is stored with its output channels first, and read through a transpose.
    if (auto turned = conv.getFilter().getDefiningOp<graph::TransposeOp>();
        turned && llvm::is_sorted(permute(turned.getPermutation(), outputsFirst(turned)))) {
      form.tensors.back().base = turned.getInput();
      form.ops.insert(turned);
    }
    form.further = {0, 0, 0, 0, 1, 1, 1, 1};
    for (auto [axis, stride, dilation, low] : llvm::enumerate(conv.getStrides(), conv.getDilations(), conv.getLow())) {
      Dim reach = (filter[axis] - 1) * dilation + 1, room = input[axis + 1] + low - reach;
      Dim least = max((shape[axis + 1] - 1) * stride - room, 0);
      // More engines take equal padding at both ends, so that is chosen wherever it gives as many results.
      Dim isUneven = min(abs(floorDiv(room + low, stride) + 1 - shape[axis + 1]), 1);
      Dim high = low + isUneven * (least - low);
      form.guard = min(form.guard, min(low, shape[axis + 1] - 1 - floorDiv(room + high, stride)));
      for (auto [field, size] : llvm::enumerate(Shape{low, high, stride, dilation}))
        form.further[2 * field + axis + 4 - shape.size()] = size;
    }
  }

  void take(const LibraryTensor &tensor, const Source &source) {
    form.tensors.push_back(tensor);
    form.ops.insert_range(source.path);
  }

  bool mayTake(Operation *op) const { return op && runTogether(op, product) && isAllowed(op); }

  /// Moves on to the next value, if the library can compute that.
  bool advance(Element &at) {
    if (SmallVector<Operation *> gelu = conv ? SmallVector<Operation *>() : findTanhGelu(at.tensor);
        !gelu.empty() && llvm::all_of(gelu, [&](Operation *op) { return mayTake(op); })) {
      form.activation = Activation::TanhGelu;
      form.ops.insert_range(gelu);
      at.tensor = gelu.back()->getResult(0);
      return true;
    }
    Operation *op = onlyReaderOf(at.tensor);
    if (!mayTake(op) || (!isa<graph::ReshapeOp>(op) && !takeMap(op, at)))
      return false;
    form.ops.insert(op);
    at = {op->getResult(0), resultIndex(op, at.index)};
    return true;
  }

  bool takeMap(Operation *op, const Element &at) {
    Value result = op->getResult(0);
    if (!isa<graph::MapOp>(op) || op->getNumOperands() != 2)
      return false;
    Value other = op->getOperand(op->getOperand(0) == at.tensor ? 1 : 0);
    if (mapOf(result, Function::Max) && floatSplatOf(other) == 0.0) {
      form.activation = Activation::Relu;
      return true;
    }
    if (auto scaled = scaledOperandOf(result); scaled && !conv && !form.find(Role::Bias) && !form.find(Role::Addend)) {
      form.scale *= scaled->second;
      return true;
    }
    return mapOf(result, Function::Add) && takeTerm({other, at.index});
  }

  bool takeTerm(const Element &term) {
    for (const auto sources = sourcesOf(term, product); const Source &source : llvm::reverse(sources)) {
      if (std::optional<LibraryTensor> tensor = describeTerm(source); tensor && !form.find(tensor->role)) {
        take(*tensor, source);
        return true;
      }
      // To store a broadcast would cost more than the sum.
      if (!source.path.empty() && isa<graph::BroadcastOp>(source.path.back()))
        break;
    }
    return false;
  }

  std::optional<LibraryTensor> describeTerm(const Source &source) const {
    Value base = source.element.tensor;
    Dim columns = shape.back();
    if (splatOf(base))
      return std::nullopt;
    if (std::optional<Strides> strides = stridesOf(source.offset(), loops.back());
        strides && (strides->steps[0] == 1 || columns == 1) && !form.find(Role::Bias)) {
      LibraryTensor bias = conv ? imagesIn(base, {1, 1, 1, columns}, Role::Bias)
                                : LibraryTensor{Role::Bias, base, 0, {1, 1, 1, columns}, {0, 0, 0, 1}};
      bias.offset = strides->offset;
      return bias;
    }
    if (conv)
      return source.offset() == offsetOf(loops, shape) ? std::optional(imagesIn(base, shape, Role::Addend))
                                                       : std::nullopt;
    std::optional<LibraryTensor> addend = matricesIn(source, shape, Role::Addend);
    return addend && liesAlong(*addend, 3) ? addend : std::nullopt;
  }

  Operation *product;
  graph::ConvOp conv;
  OpFilter isAllowed;
  ArrayRef<Dim> shape;
  Index loops;
  LibraryForm form;
};

} // namespace

bool suitsLibrary(Operation *op) {
  if (!llvm::isa_and_present<graph::MatmulOp, graph::ConvOp>(op) || !elementOf(op->getResult(0)).isF32())
    return false;
  // A depthwise convolution is bound by memory, and gains more from having any epilogue fused.
  auto conv = dyn_cast<graph::ConvOp>(op);
  return !conv || (rankOf(conv) >= 3 && rankOf(conv) <= 4 && !isDepthwise(conv));
}

LibraryForm formOfProduct(Operation *product, OpFilter isAllowed) { return Matcher(product, isAllowed).withEpilogue(); }

Value withoutUpperBound(Value value) {
  graph::MapOp bound = mapOf(value, Function::Min);
  return bound && splatOf(bound.getInputs()[1]) ? bound.getInputs()[0] : Value();
}

SmallVector<int64_t> outputsFirst(Value filter) {
  auto order = llvm::to_vector(llvm::seq(rankOf(filter)));
  std::rotate(order.begin(), order.end() - 1, order.end());
  return order;
}

} // namespace pliant
