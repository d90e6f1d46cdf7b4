#include "compiler/backend/cpu/generators/Algorithms.h"

#include "compiler/backend/cpu/generators/Contraction.h"
#include "compiler/ir/Encoding.h"

namespace pliant::cpu {
namespace {

using mlir::func::FuncOp;

/// The direct algorithm makes a pixel from nine products.
constexpr int64_t kDirect = 1;
int64_t productsOf(int64_t side) { return (side + 2) * (side + 2); }

struct Candidate {
  FuncOp function;
  graph::ConvOp conv;
  const Target
      *target; ///< The best that may use Winograd's method. It chooses for all, so that they read the same forms.
  int64_t channelPairs, calls;
  SmallVector<int64_t> sides;
};

/// For each pair of channels. Weights of 16 bits count as f32.
int64_t bytesOf(graph::ConvOp conv, int64_t side) {
  return productsOf(side) * (!isByteProduct(conv) ? 4 : side == kDirect ? 1 : 2);
}

Method directMethod(graph::ConvOp conv, const Target &target) {
  return methodsFor(StoredProduct(conv), target, lanesOf(elementOf(conv), target)).front();
}

/// A matrix unit is quicker with all the products than vectors are with a quarter of them.
bool mayTransform(graph::ConvOp conv, const Target &target) {
  return winogradDot(conv, target, lanesOf(elementOf(conv), target)) && !directMethod(conv, target).dot->unit;
}

/// Weights stream from memory while the arithmetic runs, and the two overlap only in part.
Dim cyclesOf(graph::ConvOp conv, int64_t side, const Target &target) {
  constexpr int64_t kBytesPerCycle = 8;
  Dim perProduct = product(shapeOf(conv.getFilter()).take_back(2));
  StoredProduct p(conv);
  Dim memory = ceilDiv(perProduct * (side == kDirect ? 9 * 4 / p.compression() : bytesOf(conv, side)), kBytesPerCycle);
  // A Dot's time is in quarters of a cycle.
  Dim perPixel = ceilDiv(perProduct * 9 * directMethod(conv, target).time(), 4 * p.group * lanesOf(p.sum, target));
  Dim arithmetic = side == kDirect ? product(shapeOf(conv).drop_back()) * perPixel : winogradCycles(conv, side, target);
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

SmallVector<Candidate> findCandidates(mlir::ModuleOp module, std::span<const Target> targets) {
  llvm::StringMap<int64_t> calls;
  mainOf(module).walk([&](mlir::func::CallOp call) { ++calls[call.getCallee()]; });
  SmallVector<Candidate> candidates;
  for (FuncOp function : functionsOn(module, Device::Cpu)) {
    if (!kWinograd.matches(function))
      continue;
    auto conv = cast<graph::ConvOp>(findAnchor(function));
    auto target = llvm::find_if(targets, [&](const Target &each) { return mayTransform(conv, each); });
    if (target == targets.end())
      continue;
    SmallVector<int64_t> filter = *typeOf(conv.getFilter()).getStaticShape();
    candidates.push_back({function,
                          conv,
                          &*target,
                          filter[2] * *roundUp(filter[3], kPanel).constant(),
                          calls[function.getName()],
                          {kDirect}});
  }
  // Names break ties, so that the choice is the same from run to run.
  std::ranges::sort(candidates, [](Candidate &a, Candidate &b) {
    return std::pair(a.channelPairs, a.function.getName()) < std::pair(b.channelPairs, b.function.getName());
  });
  return candidates;
}

} // namespace

llvm::DenseMap<Operation *, Algorithms> chooseConvolutionAlgorithms(mlir::ModuleOp module,
                                                                    std::span<const Target> targets) {
  int64_t spare = spareBytes(mainOf(module));
  SmallVector<Candidate> candidates = findCandidates(module, targets);
  auto offer = [&](Candidate &candidate, SmallVector<int64_t> sides) {
    const Target &target = *candidate.target;
    // One that is never faster than another of them is not worth its room.
    for (int64_t side : SmallVector(sides))
      if (llvm::any_of(sides, [&](int64_t other) {
            return other != side &&
                   provablyLessEqual(cyclesOf(candidate.conv, other, target), cyclesOf(candidate.conv, side, target));
          }))
        llvm::erase(sides, side);
    int64_t growth = 0;
    for (int64_t side : sides)
      growth += bytesOf(candidate.conv, side) * candidate.channelPairs * candidate.calls;
    for (int64_t side : candidate.sides)
      growth -= bytesOf(candidate.conv, side) * candidate.channelPairs * candidate.calls;
    if (growth <= std::max<int64_t>(spare, 0)) {
      spare -= growth;
      candidate.sides = sides;
    }
  };
  // Where the sizes are known, the rounds compare with the direct form instead of presuming against it.
  for (const auto &round : {SmallVector<int64_t>{2}, {2, 4}, {kDirect, 2, 4}})
    for (Candidate &candidate : candidates) {
      SmallVector<int64_t> sides = round;
      // An instruction takes twice as many bfloat16 or bytes as transformed values, which leaves F(2,3) little to gain.
      if (isByteProduct(candidate.conv) || directMethod(candidate.conv, *candidate.target).staging == Staging::Rows)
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

Variants configureAlgorithms(FuncOp function, const Algorithms &chosen, const Target &target) {
  auto conv = cast<graph::ConvOp>(findAnchor(function));
  Algorithms sides = mayTransform(conv, target) ? chosen : Algorithms{kDirect};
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
