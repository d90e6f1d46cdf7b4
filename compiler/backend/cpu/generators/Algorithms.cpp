#include "compiler/backend/cpu/generators/Algorithms.h"

#include "compiler/backend/cpu/generators/Contraction.h"

namespace pliant::cpu {
namespace {

using mlir::func::FuncOp;

/// The direct algorithm makes a pixel from nine products.
constexpr int64_t kDirect = 1;
int64_t productsOf(int64_t side) { return (side + 2) * (side + 2); }

struct Candidate {
  FuncOp function;
  graph::ConvOp conv;
  int64_t bytesPerProduct, calls;
  SmallVector<int64_t> sides;
};

/// Whether the direct method takes two steps of the sum in each instruction.
bool roundsRows(graph::ConvOp conv, const Target &target) {
  return methodsFor(StoredProduct(conv), target, lanesOf(elementOf(conv), target)).front().staging == Staging::Rows;
}

/// Weights stream from memory while the arithmetic runs, and the two overlap only in part.
Dim cyclesOf(graph::ConvOp conv, int64_t side, const Target &target) {
  constexpr int64_t kBytesPerCycle = 8;
  Dim perProduct = product(shapeOf(conv.getFilter()).take_back(2));
  int64_t width = target.vectorBytes / 4, perCycle = width * (roundsRows(conv, target) ? 4 : 2);
  Dim memory = ceilDiv(perProduct * productsOf(side) * (side == kDirect ? 4 / StoredProduct(conv).compression() : 4),
                       kBytesPerCycle);
  Dim arithmetic = side == kDirect ? product(shapeOf(conv).drop_back()) * ceilDiv(perProduct * 9, perCycle)
                                   : winogradCycles(conv, side, width);
  return arithmetic + max(arithmetic, memory) + memory;
}

/// What the artifact may spend on more forms, given what it holds without them.
int64_t spareBytes(FuncOp main) {
  int64_t source = 0, stored = 0;
  llvm::DenseSet<Value> seen;
  // A model in 16 bits gets the forms that it would in f32, so that it is no slower.
  main.walk([&](graph::ConstantOp constant) {
    source += *typeOf(constant).getBytes().constant() * (elementOf(constant).isUnsignedInteger(16) ? 2 : 1);
  });
  main.walk([&](mlir::func::CallOp call) {
    for (Value operand : call.getOperands()) {
      Operation *origin = underlying(operand).getDefiningOp();
      if (origin && mlir::isPure(origin) && !isa<graph::SymbolOp>(origin) && seen.insert(operand).second)
        stored += typeOf(operand).getBytes().constant().value_or(0);
    }
  });
  // A little is left for code and for padding to whole panels.
  return source * 49 / 20 - stored;
}

SmallVector<Candidate> findCandidates(mlir::ModuleOp module) {
  llvm::StringMap<int64_t> calls;
  mainOf(module).walk([&](mlir::func::CallOp call) { ++calls[call.getCallee()]; });
  SmallVector<Candidate> candidates;
  for (FuncOp function : functionsOn(module, Device::Cpu)) {
    if (!kWinograd.matches(function))
      continue;
    auto conv = cast<graph::ConvOp>(findAnchor(function));
    SmallVector<int64_t> filter = *typeOf(conv.getFilter()).getStaticShape();
    candidates.push_back(
        {function, conv, filter[2] * *roundUp(filter[3], kPanel).constant() * 4, calls[function.getName()], {kDirect}});
  }
  // Names break ties, so that the choice is the same from run to run.
  std::ranges::sort(candidates, [](Candidate &a, Candidate &b) {
    return std::pair(a.bytesPerProduct, a.function.getName()) < std::pair(b.bytesPerProduct, b.function.getName());
  });
  return candidates;
}

} // namespace

llvm::DenseMap<Operation *, Algorithms> chooseConvolutionAlgorithms(mlir::ModuleOp module, const Target &target) {
  int64_t spare = spareBytes(mainOf(module));
  SmallVector<Candidate> candidates = findCandidates(module);
  auto offer = [&](Candidate &candidate, SmallVector<int64_t> sides) {
    // One that is never faster than another of them is not worth its room.
    for (int64_t side : SmallVector(sides))
      if (llvm::any_of(sides, [&](int64_t other) {
            return other != side &&
                   provablyLessEqual(cyclesOf(candidate.conv, other, target), cyclesOf(candidate.conv, side, target));
          }))
        llvm::erase(sides, side);
    int64_t growth = 0;
    for (int64_t side : sides)
      growth += productsOf(side) * candidate.bytesPerProduct * candidate.calls;
    for (int64_t side : candidate.sides)
      growth -= productsOf(side) * candidate.bytesPerProduct * candidate.calls;
    if (growth <= std::max<int64_t>(spare, 0)) {
      spare -= growth;
      candidate.sides = sides;
    }
  };
  // Where the sizes are known, the rounds compare with the direct form instead of presuming against it.
  for (const auto &round : {SmallVector<int64_t>{2}, {2, 4}, {kDirect, 2, 4}})
    for (Candidate &candidate : candidates) {
      SmallVector<int64_t> sides = round;
      // Products of bfloat16 leave F(2,3) nothing to gain.
      if (roundsRows(candidate.conv, target))
        std::ranges::replace(sides, 2, kDirect);
      else if (typeOf(candidate.conv).getStaticShape() && sides[0] != kDirect)
        sides.insert(sides.begin(), kDirect);
      sides.erase(llvm::unique(sides), sides.end());
      offer(candidate, sides);
    }

  llvm::DenseMap<Operation *, Algorithms> chosen;
  for (Candidate &candidate : candidates)
    chosen[candidate.function] = candidate.sides;
  return chosen;
}

Variants configureAlgorithms(FuncOp function, const Algorithms &sides, const Target &target) {
  auto conv = cast<graph::ConvOp>(findAnchor(function));
  Variants variants;
  for (auto [position, side] : llvm::enumerate(sides)) {
    Variant variant{side == kDirect ? configureContraction(function, target).back().info
                                    : configureWinograd(function, side, target)};
    for (int64_t later : llvm::drop_begin(sides, position + 1))
      variant.guard = min(variant.guard, cyclesOf(conv, later, target) - cyclesOf(conv, side, target));
    variants.push_back(variant);
  }
  return variants;
}

SmallVector<CompilationInfo> everyAlgorithm(FuncOp function, const Target &target) {
  return llvm::map_to_vector(configureAlgorithms(function, {kDirect, 2, 4}, target), std::mem_fn(&Variant::info));
}

void offerAlgorithms(Moves &moves, FuncOp function, const Target &target) {
  auto sideOf = [](const CompilationInfo &info) {
    return info.translation.generator == GeneratorId::Winograd ? info.lowering.cacheTile[1] : kDirect;
  };
  auto cycles = [&](const CompilationInfo &info) {
    auto conv = cast<graph::ConvOp>(findAnchor(function));
    return static_cast<double>(moves.sizeOf(cyclesOf(conv, sideOf(info), target)));
  };
  // The model knows nothing of this machine's memory, so it is believed only in part.
  constexpr double kTrust = 0.25, kHope = 0.95;
  for (const CompilationInfo &info : everyAlgorithm(function, target))
    if (sideOf(info) != sideOf(moves.from))
      moves.offer("side " + std::to_string(sideOf(moves.from)) + " to " + std::to_string(sideOf(info)), info,
                  kHope * std::pow(cycles(info) / cycles(moves.from), kTrust));
}

} // namespace pliant::cpu
