// The compiler's side of Patches.h: which weights break the bound, and whether it pays to take them out.
#include "compiler/backend/cpu/feed/Patches.h"
#include "compiler/backend/cpu/feed/Weights.h"
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Encoding.h"
#include "compiler/support/Error.h"
#include "compiler/support/Parallel.h"

namespace pliant::cpu {
namespace {

using mlir::func::FuncOp;

constexpr int kBound = 128;

void addBySign(const int8_t *__restrict line, int64_t size, int16_t *positives, int16_t *__restrict negatives) {
#pragma clang loop vectorize(enable)
  for (int64_t i = 0; i < size; ++i) {
    positives[i] = static_cast<int16_t>(positives[i] + (line[i] > 0 ? line[i] : 0));
    negatives[i] = static_cast<int16_t>(negatives[i] - (line[i] < 0 ? line[i] : 0));
  }
}

/// Lists the offsets of weights whose removal leaves sums of `steps` steps bounded. It gives up once it has found more
/// than `most`.
std::vector<int64_t> findOutliers(const Array &weights, int64_t steps, int64_t most) {
  const auto *values = reinterpret_cast<const int8_t *>(weights.data.get());
  int64_t columns = weights.shape.back(), size = weights.size();
  std::vector<int64_t> outliers;
  std::vector<int16_t> positives(columns), negatives(columns);
  auto visitHalves = [&](int64_t first) {
    SmallVector<int64_t, 8> lines;
    for (int64_t step = 0; step < steps; ++step)
      lines.append({first + step * kBytesInWord * columns, first + (step * kBytesInWord + 1) * columns});
    std::ranges::fill(positives, 0);
    std::ranges::fill(negatives, 0);
    for (int64_t line : lines)
      addBySign(values + line, columns, positives.data(), negatives.data());
    auto removeLargest = [&](int64_t column, int sign, int total) {
      auto magnitude = [&](int64_t line) { return sign * values[line + column]; };
      for (SmallVector<int64_t, 8> left = lines; total > kBound;) {
        int64_t *largest = std::ranges::max_element(left, {}, magnitude);
        total -= magnitude(*largest);
        outliers.push_back(*largest + column);
        left.erase(largest);
      }
    };
    for (int64_t column = 0; column < columns; ++column)
      if (std::max(positives[column], negatives[column]) > kBound) {
        removeLargest(column, 1, positives[column]);
        removeLargest(column, -1, negatives[column]);
      }
  };
  for (int64_t first = 0; first < size && std::ssize(outliers) <= most; first += steps * kBytesInWord * columns) {
    visitHalves(first);
    visitHalves(first + 2 * columns);
  }
  return outliers;
}

struct Choice {
  int64_t steps, patches;
  double time; ///< Of a step of a tile, as measured on Zen 3.
};

std::optional<Choice> choose(FuncOp function, ArrayRef<mlir::func::CallOp> calls, bool mayPatch) {
  constexpr double kWidened = 1.35, kAnyPatches = 0.05, kPatch = 3.5, kTranspose = 2;
  StoredProduct p(findProduct(function));
  SmallVector<int64_t> shape = *typeOf(p.weights).getStaticShape();
  int64_t words = *typeOf(p.weights).getNumElements().constant() / kBytesInWord;
  // A patch takes two words, so the weights grow by a quarter at most. A depth-first kernel has no blocks of rows.
  mayPatch = mayPatch && !findStencilAfterConv(function) && provablyLessEqual(p.steps() * kColumnCycle, INT32_MAX);
  int64_t most = mayPatch ? std::min<int64_t>(words / 8, INT32_MAX) : 0;
  SmallVector<Choice> choices{{1, 0, 1}, {2, 0, 0.83}, {4, 0, 0.76}};
  llvm::erase_if(choices, [&](Choice each) { return shape.end()[-2] % (each.steps * kBytesInWord) != 0; });
  for (mlir::func::CallOp call : calls) {
    Array weights = evaluateConstant(call.getOperand(cast<mlir::BlockArgument>(p.weights).getArgNumber()));
    for (Choice &choice : choices)
      if (choice.patches <= most)
        choice.patches = std::max(choice.patches, std::ssize(findOutliers(weights, choice.steps, most)));
  }
  auto share = [](Dim part, Dim whole) {
    return static_cast<double>(*part.constant()) / static_cast<double>(*whole.constant());
  };
  for (Choice &choice : choices)
    if (choice.patches > 0)
      choice.time += kAnyPatches + kPatch * share(choice.patches, words) +
                     kTranspose * (share(1, p.steps()) + share(1, p.columns));
  llvm::erase_if(choices, [&](Choice each) { return each.patches > most || each.time >= kWidened; });
  return choices.empty() ? std::nullopt : std::optional(std::ranges::min(choices, {}, &Choice::time));
}

template <typename T>
Value vectorOf(GraphBuilder &b, const std::vector<T> &numbers) {
  auto type = mlir::RankedTensorType::get(std::ssize(numbers), b.getIntegerType(8 * sizeof(T)));
  return b.constant(mlir::DenseElementsAttr::get(type, ArrayRef(numbers)));
}

} // namespace

void chooseShortSums(mlir::ModuleOp module, std::span<const Target> targets) {
  if (llvm::none_of(targets, [](const Target &target) { return target.has("avx2") && !target.hasByteDot(); }))
    return;
  llvm::StringMap<SmallVector<mlir::func::CallOp>> calls;
  mainOf(module).walk([&](mlir::func::CallOp call) { calls[call.getCallee()].push_back(call); });
  auto functions = llvm::filter_to_vector(functionsOn(module, Device::Cpu), [&](FuncOp function) {
    return calls.contains(function.getName()) && canPackAhead(function) && isByteProduct(findProduct(function)) &&
           provablyLessEqual(1, typeOf(findProduct(function)->getOperand(1)).getNumElements());
  });
  bool mayPatch = llvm::none_of(targets, std::mem_fn(&Target::hasByteDot));
  forEachInParallel(functions.size(), [&](size_t number) {
    FuncOp function = functions[number];
    unsigned position = cast<mlir::BlockArgument>(StoredProduct(findProduct(function)).weights).getArgNumber();
    if (std::optional<Choice> best = choose(function, calls.at(function.getName()), mayPatch))
      function.setArgAttr(position, kPatchesAttr,
                          mlir::Builder(function).getI64ArrayAttr({best->steps, best->patches}));
  });
}

SplitWeights splitWeights(GraphBuilder &b, const StoredProduct &p, Value weights) {
  Array array = evaluateConstant(weights);
  std::vector<int64_t> outliers = findOutliers(array, p.shortSteps, p.patches);
  if (std::ssize(outliers) > p.patches)
    throw CompileError("a product's weights need more patches than its " + StringRef(kPatchesAttr).str() + " allows");

  // A filter has its groups side by side, and a matmul its matrices one after another.
  int64_t width = array.shape.back(), rows = *p.steps().constant() * kBytesInWord;
  int64_t columns = isa<graph::ConvOp>(p.op) ? *p.columns.constant() : width;
  int64_t packedColumns = *p.packedPanels().constant() * kPanel;
  // In a list the columns take turns, so that a patch seldom waits for the sums of the one before.
  struct Patch {
    int64_t list, turn, column, row;
    uint32_t weight;
    auto operator<=>(const Patch &) const = default;
  };
  int64_t lists = *countLists(p).constant();
  std::vector<int64_t> turns(lists * kListColumns);
  std::vector<Patch> patches;
  for (int64_t offset : outliers) {
    int64_t matrix = offset / width / rows + offset % width / columns;
    int64_t column = matrix * packedColumns + offset % width % columns;
    patches.push_back({column / kListColumns, turns[column]++, column, offset / width % rows,
                       std::to_integer<uint32_t>(array.bytes()[offset])});
  }
  std::ranges::sort(patches);
  std::vector<int32_t> table;
  for (int64_t list = 0; list <= lists; ++list)
    table.push_back(static_cast<int32_t>(std::ranges::lower_bound(patches, list, {}, &Patch::list) - patches.begin()));
  for (const Patch &patch : patches)
    llvm::append_values(table, static_cast<int32_t>(patch.weight << (8 * (patch.row % kBytesInWord))),
                        static_cast<int32_t>(patch.row / kBytesInWord * kColumnCycle + patch.column % kColumnCycle));
  table.resize(lists + 1 + 2 * p.patches);

  Value flat = b.reshape(weights, {array.size()});
  Value bounded =
      b.make<graph::ScatterOp>(elementOf(flat), shapeOf(flat), flat, b.full(elementOf(flat), {std::ssize(outliers)}, 0),
                               ValueRange(vectorOf(b, outliers)), ArrayRef<int64_t>{-1}, nullptr);
  return {b.reshape(bounded, shapeOf(weights)), vectorOf(b, table)};
}

} // namespace pliant::cpu
