// dot_general and convolution.
#include "compiler/import/stablehlo/Op.h"
#include "compiler/ir/Symbols.h"

namespace pliant::importer::hlo {
namespace {

/// An operand in the type of the sums. Booleans are counted.
Tensor factor(Op &op, size_t number) {
  Type sums = carrierOf(op.emitter(), op.resultElement());
  return op.input(number).cast(sums.isInteger(1) ? op.emitter().getI64Type() : sums);
}

struct Side {
  Side(Tensor tensor, const Fields &numbers, const std::string &name)
      : tensor(tensor), batch(numbers.integers(name + "_batching_dimensions")),
        summed(numbers.integers(name + "_contracting_dimensions")), free(otherAxes(tensor.rank(), batch, summed)) {}

  Shape sizes(ArrayRef<int64_t> axes) const { return permute(tensor.shape(), axes); }
  bool sumsLastAxis() const { return llvm::is_contained(summed, tensor.rank() - 1); }

  Tensor tensor;
  Axes batch, summed, free;
};

Tensor dotGeneral(Op &op) {
  Fields numbers = op.record("dot_dimension_numbers");
  Side left(factor(op, 0), numbers, "lhs"), right(factor(op, 1), numbers, "rhs");
  // Kernels want weights on the right, and a softmax, which sums along its last axis, on the left.
  bool swaps = !dependsOnConstantsAlone(right.tensor.value()) &&
               (dependsOnConstantsAlone(left.tensor.value()) || (right.sumsLastAxis() && !left.sumsLastAxis()));
  if (swaps)
    std::swap(left, right);
  Shape batch = left.sizes(left.batch), summed = left.sizes(left.summed);
  Shape rows = left.sizes(left.free), columns = right.sizes(right.free);
  if (left.batch.size() != right.batch.size() || left.summed.size() != right.summed.size())
    refuse("its operands differ in how many axes are batched or summed");
  Tensor lhs = left.tensor.transpose(joined<int64_t>(left.batch, left.free, left.summed));
  Tensor rhs = right.tensor.transpose(joined<int64_t>(right.batch, right.summed, right.free))
                   .conform(joined(batch, summed, columns), "an operand");
  Tensor result = matmul(lhs.reshape(joined(batch, product(rows), product(summed))),
                         rhs.reshape(joined(batch, product(summed), product(columns))))
                      .reshape(joined(batch, rows, columns));
  Axes order = axisRange(0, result.rank());
  if (swaps)
    std::rotate(order.begin() + std::ssize(batch), order.end() - std::ssize(columns), order.end());
  return result.transpose(order).cast(carrierOf(op.emitter(), op.resultElement()));
}

/// Where each of `wanted` stands in a layout such as "[b, 0, 1, f]", with "*" for all the spatial axes.
Axes orderOf(StringRef layout, int64_t rank, std::initializer_list<StringRef> wanted) {
  SmallVector<StringRef> letters;
  layout.trim("[] ").split(letters, ", ");
  Axes order;
  auto add = [&](StringRef letter) { order.push_back(llvm::find(letters, letter) - letters.begin()); };
  for (StringRef each : wanted)
    for (int64_t axis : llvm::seq<int64_t>(each == "*" ? rank - 2 : 1))
      add(each == "*" ? std::to_string(axis) : each.str());
  if (std::ssize(letters) != rank || llvm::is_contained(order, rank))
    refuse("has the layout ", layout, " for a tensor of rank ", rank);
  return order;
}

Tensor convolution(Op &op) {
  Emitter &emitter = op.emitter();
  Tensor x = factor(op, 0).expectRankAtLeast(2), filter = factor(op, 1);
  int64_t rank = x.rank(), spatial = rank - 2, groups = op.integer("feature_group_count", 1);
  auto [operands, output] = op.bodyOf("dimension_numbers").split("->");
  x = x.transpose(orderOf(operands.split('x').first, rank, {"b", "*", "f"}));
  filter = filter.transpose(orderOf(operands.split('x').second, rank, {"*", "i", "o"}));
  Axes strides = op.integers("window_strides", spatial, 1), spreads = op.integers("lhs_dilation", spatial, 1);
  Axes dilations = op.integers("rhs_dilation", spatial, 1), reversed = op.integers("window_reversal", spatial, 0);
  Shape padding = op.list("padding", 2, 2 * spatial, 0);
  int64_t batchGroups = op.integer("batch_group_count", 1);
  for (int64_t number : joined<int64_t>(strides, spreads, dilations, groups, batchGroups))
    if (number < 1 || number > INT32_MAX)
      refuse("has a stride, dilation or group count of ", number);
  if (!typeOf(filter.value()).getStaticShape())
    refuse("its filter has the dynamic shape ", filter.shape());
  // Each group of the batch meets its own share of the filter, as a group of features does.
  if (batchGroups > 1) {
    Dim items = floorDiv(x.size(0), batchGroups);
    Shape merged = joined(items, x.shape().drop_front().drop_back(), batchGroups * x.size(-1));
    x = x.splitAxis(0, {batchGroups, items}).moveAxis(0, -2).reshape(merged);
    groups *= batchGroups;
  }
  if (mod(filter.size(-1), groups) != 0)
    refuse("cannot divide the filter ", filter.shape(), " into ", groups, " groups");
  x = x.conformAxis(-1, filter.size(-2) * groups, "the input");

  Shape none(rank, 0), gaps = none, low, shape{x.size(0)};
  for (int64_t axis : llvm::seq(spatial))
    gaps[axis + 1] = spreads[axis] - 1;
  x = padded(x, x.scalarLike(0), none, none, gaps);
  for (int64_t axis : llvm::seq(spatial)) {
    Dim before = padding[2 * axis], span = (filter.size(axis) - 1) * dilations[axis] + 1;
    Dim room = before + x.size(axis + 1) + padding[2 * axis + 1] - span;
    shape.push_back(max(floorDiv(room, strides[axis]) + 1, 0));
    // Cutting by an amount that is nearly always 0 would cost a copy.
    if (!provablyLessEqual(before, 0))
      emitter.require(before, "Pliant needs a padding of ", before, " to be a constant");
    Dim cut = provablyLessEqual(before, 0) ? min(-before, x.size(axis + 1)) : 0;
    x = x.slice(axis + 1, cut, x.size(axis + 1) - cut);
    low.push_back(max(before, 0));
    if (reversed[axis])
      filter = filter.flip(axis);
  }
  shape.push_back(filter.size(-1));
  // The primitive needs a spatial axis.
  auto widened = [&](Tensor each, int64_t axis) { return spatial == 0 ? each.unsqueeze(axis) : each; };
  Shape computed = shape;
  if (spatial == 0) {
    computed.insert(computed.begin() + 1, 1);
    strides = dilations = {1};
    low = {0};
  }
  Tensor result(emitter,
                emitter.make<graph::ConvOp>(x.element(), computed, widened(x, 1).value(), widened(filter, 0).value(),
                                            strides, dilations, low, groups, nullptr, nullptr));
  return result.reshape(shape)
      .transpose(invertPermutation(orderOf(output, rank, {"b", "*", "f"})))
      .cast(carrierOf(emitter, op.resultElement()));
}

} // namespace

Rules productRules() {
  return {{"convolution", convolution}, {"dot_general", dotGeneral}, {"dynamic_conv", convolution}};
}

} // namespace pliant::importer::hlo
