#include "compiler/backend/gpu/Variants.h"

#include "compiler/backend/gpu/generators/Generators.h"
#include "compiler/backend/gpu/libraries/Libraries.h"

namespace pliant::gpu {
namespace {

using mlir::func::FuncOp;

bool isLibrary(const CompilationInfo &info) { return formOf(info.translation.generator).isLibrary(); }

Variants configureGenerated(FuncOp function) { return generatorOf(generatorsFor(function)[0]).configure(function, {}); }

/// A library may turn out to have no algorithm for its sizes, so the last variant stands by. It then gets no scratch.
bool lacksStandIn(const Variants &variants) {
  const CompilationInfo &last = variants.back().info;
  return isLibrary(last) ||
         (last.lowering.split > 1 && llvm::any_of(variants, [](const Variant &each) { return isLibrary(each.info); }));
}

} // namespace

Variants chooseVariants(FuncOp function) {
  Variants generated = configureGenerated(function), variants;
  auto offer = [&](const CompilationInfo &info, Dim guard) {
    if ((variants.empty() || variants.back().guard != 0) && !provablyLessEqual(guard, -1))
      variants.push_back({info, provablyLessEqual(0, guard) ? 0 : guard});
  };
  std::optional<LibraryCall> call = findLibraryCall(function);
  if (call)
    offer({{}, {call->generator}}, call->guard);
  // What cuBLASLt leaves is empty or huge, and what cuDNN leaves of a convolution is rare.
  if (!call || call->generator == GeneratorId::Cudnn)
    for (Variant variant :
         ArrayRef(generated).take_back(call && hasAnchor<graph::ConvOp>(function) ? 1 : generated.size())) {
      variant.info.translation.indexBits = 32;
      offer(variant.info, min(variant.guard, smallnessOf(function)));
    }
  offer(plainest(generated.back().info), 0);
  if (lacksStandIn(variants))
    variants.push_back({plainest(generated.back().info)});
  return variants;
}

void offerGenerators(Moves &moves, FuncOp function) {
  // A library lists its algorithms as it expects them to do. Generated code seldom beats it, so that is tried last.
  constexpr int64_t kAlgorithms = 8;
  constexpr double kCostOfRank = 0.003;
  const bool isFromLibrary = isLibrary(moves.from);
  if (std::optional<LibraryCall> call = findLibraryCall(function); call && moves.sizeOf(call->guard) >= 0)
    for (int64_t rank : llvm::seq(isFromLibrary ? kAlgorithms : 1))
      moves.offer(isFromLibrary ? "algorithm " + std::to_string(rank) : "generator " + wordFor(call->generator),
                  {{.algorithm = rank}, {call->generator}}, 1 + kCostOfRank * static_cast<double>(rank));
  for (GeneratorId id : generatorsFor(function))
    for (Variant &other : formOf(id).isLibrary() ? Variants() : generatorOf(id).configure(function, {}))
      if (TranslationInfo &to = other.info.translation;
          to.generator != moves.from.translation.generator && moves.sizeOf(other.guard) >= 0) {
        to.indexBits = moves.sizeOf(smallnessOf(function)) >= 0 ? 32 : 64;
        moves.offer("generator " + wordFor(to.generator), other.info,
                    isFromLibrary ? 1 + kCostOfRank * kAlgorithms : 1);
      }
}

void narrowTunedGuards(FuncOp function) {
  SmallVector<host::VariantOp> ops = variantOpsOf(function);
  if (ops.empty() || !ops.front().getTuned())
    return;
  Variants variants = variantsOf(function, ops.front().getTarget());
  std::optional<LibraryCall> call = findLibraryCall(function);
  for (Variant &variant : variants)
    if (Dim safe = isLibrary(variant.info)                    ? (call ? call->guard : 0)
                   : variant.info.translation.indexBits == 32 ? smallnessOf(function)
                                                              : 0;
        !provablyLessEqual(0, safe))
      variant.guard = min(variant.guard, safe);
  if (variants.back().guard != 0 || lacksStandIn(variants))
    variants.push_back({plainest(configureGenerated(function).back().info)});
  setVariants(function, ops.front().getTarget(), variants);
}

bool hasStandIn(host::VariantOp variant, host::VariantOp last) {
  return isLibrary(variant.getInfo()) && !isLibrary(last.getInfo());
}

void addStandIns(FuncOp function) {
  SmallVector<host::VariantOp> variants = variantOpsOf(function);
  for (host::VariantOp variant : variants)
    if (hasStandIn(variant, variants.back())) {
      Launchable call = launchableOf(variant), standIn = launchableOf(variants.back());
      call.buffers.append(standIn.buffers);
      call.sizes.append(standIn.sizes);
      call.sizes.push_back(standIn.tasks);
      setLaunchable(variant, call);
    }
}

} // namespace pliant::gpu
