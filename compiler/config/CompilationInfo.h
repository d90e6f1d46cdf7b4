// Every choice that a kernel generator makes. The MLIR attribute and the Python classes wrap this one definition.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pliant {

/// For each enum here, `wordsOf` gives the words for its values, in their order.
using Words = std::vector<std::string_view>;

enum class GeneratorId : uint8_t {
#define PLIANT_GENERATOR(name, ...) name,
#include "compiler/config/Generators.def"
};
Words wordsOf(GeneratorId);

/// What decides the order of a generator's sums, and so the last bits of its results. Later ones promise less.
enum class Sums : uint8_t {
  InOrder,         ///< Nothing: each adds its terms from first to last.
  ByConfiguration, ///< Its tiles, as when they set how wide a reduction's vectors are.
  Transformed,     ///< It sums other terms than the source does, by Winograd's method.
  AmongThreads,    ///< Its configuration, and with a `split` its sizes too.
  ByLibrary,       ///< The algorithm that a library picks for each size.
};

/// What a generator takes of a compilation_info.
struct GeneratorForm {
  std::string_view backend, word;
  Sums sums;
  std::vector<int64_t> registerTile, cacheTile; ///< The most that each entry may be.
  std::vector<std::string_view> fields;         ///< Those that it reads, of the ones that only some generators do.

  bool isForCpu() const { return backend == "cpu"; }
  bool isLibrary() const { return sums == Sums::ByLibrary; }
};
const GeneratorForm &formOf(GeneratorId generator);

/// Where a contraction reads its right-hand operand.
enum class Packing : uint8_t {
  None,     ///< Where it lies.
  Constant, ///< From panels laid out at compile time.
  Scratch,  ///< From panels that each task lays out in its scratch.
  Kept,     ///< From panels that a thread lays out for a group of tiles' columns, and keeps from task to task.
};
inline Words wordsOf(Packing) { return {"none", "constant", "scratch", "kept"}; }

/// Which operand of a product is fetched from memory ahead of its use.
enum class Prefetch : uint8_t { None, Left, Right };
inline Words wordsOf(Prefetch) { return {"none", "left", "right"}; }

/// Which blocks of a contraction's result its outer loop runs over, and so which the threads divide among them.
enum class Order : uint8_t { Rows, Columns };
inline Words wordsOf(Order) { return {"rows", "columns"}; }

/// How a contraction's sums reach the maps after it.
enum class Epilogue : uint8_t {
  Staged,  ///< Through scratch, in a loop.
  Fetched, ///< Likewise, but the lines that the maps read and write are asked for before the tile is multiplied.
  Direct,  ///< From the registers, in straight code, wherever the tile is whole.
};
inline Words wordsOf(Epilogue) { return {"staged", "fetched", "direct"}; }

/// Which operands of a contraction are converted ahead of its tiles, in scratch, to what its instruction multiplies.
/// Users know this as the field `widening`.
enum class Staging : uint8_t {
  Neither, ///< The weights are converted, if at all, each time that they are loaded.
  Weights, ///< Once for each pass. So are the rows, if the instruction needs that.
  Rows,
};
inline Words wordsOf(Staging) { return {"registers", "scratch", "none"}; }

/// Whether a launch on the CPU is shared among threads.
enum class ThreadSplit : uint8_t { Auto, None, All };
inline Words wordsOf(ThreadSplit) { return {"auto", "none", "all"}; }

std::string wordFor(auto value) { return std::string(wordsOf(value)[static_cast<size_t>(value)]); }

/// How the loops are tiled. What the entries of a tile mean depends on the generator.
struct LoweringConfig {
  std::vector<int64_t> registerTile;
  std::vector<int64_t> cacheTile;
  int64_t vectorAxis = 0; ///< Counted from the last axis, after merging.
  Packing packing = Packing::None;
  Prefetch prefetch = Prefetch::None;
  int64_t lookahead = 0; ///< If not 0, a product asks for its right operand this many steps before it reads it.
  int64_t unroll = 1;    ///< The steps of a product's sum, or a GPU thread's vectors, in one trip of a loop.
  Order order = Order::Rows;
  Epilogue epilogue = Epilogue::Staged;
  Staging staging = Staging::Neither;
  std::string dot;   ///< The instruction that multiplies. If it is empty, the best that suits the other fields.
  int64_t split = 1; ///< On an accelerator: the most workgroups that share one long sum. A second launch joins them.
  int64_t algorithm = 0; ///< A library's, by its rank among those that the library proposes. Past the last, the first.

  std::string str() const;
  static LoweringConfig parse(std::string_view text);
  bool operator==(const LoweringConfig &) const = default;
};

struct TranslationInfo {
  GeneratorId generator = GeneratorId::Loops;
  int64_t vectorWidth = 1;   ///< In lanes. On an accelerator, the neighbouring elements that a thread takes at once.
  int64_t workgroupSize = 0; ///< In threads. Only accelerators have one.
  int64_t indexBits = 64;    ///< 32 is faster on an accelerator, and needs a guard that keeps tensors small.
  ThreadSplit threadSplit = ThreadSplit::Auto; ///< By default, the estimate of its cycles decides.

  std::string str() const;
  static TranslationInfo parse(std::string_view text);
  bool operator==(const TranslationInfo &) const = default;
};

/// Calls `visit` with the name and the member of each field, in the order in which they are printed.
void forEachField(const LoweringConfig *, auto visit) {
  visit("register_tile", &LoweringConfig::registerTile);
  visit("cache_tile", &LoweringConfig::cacheTile);
  visit("vector_axis", &LoweringConfig::vectorAxis);
  visit("packing", &LoweringConfig::packing);
  visit("prefetch", &LoweringConfig::prefetch);
  visit("lookahead", &LoweringConfig::lookahead);
  visit("unroll", &LoweringConfig::unroll);
  visit("order", &LoweringConfig::order);
  visit("epilogue", &LoweringConfig::epilogue);
  visit("widening", &LoweringConfig::staging);
  visit("dot", &LoweringConfig::dot);
  visit("split", &LoweringConfig::split);
  visit("algorithm", &LoweringConfig::algorithm);
}

void forEachField(const TranslationInfo *, auto visit) {
  visit("generator", &TranslationInfo::generator);
  visit("vector_width", &TranslationInfo::vectorWidth);
  visit("workgroup_size", &TranslationInfo::workgroupSize);
  visit("index_bits", &TranslationInfo::indexBits);
  visit("thread_split", &TranslationInfo::threadSplit);
}

/// `parse` undoes `str`. It and `validate` throw a CompileError that gives the reason.
struct CompilationInfo {
  LoweringConfig lowering;
  TranslationInfo translation;

  std::string str() const;
  static CompilationInfo parse(std::string_view text);
  /// Checks what can be checked without the kernel; its generator checks the rest.
  void validate() const;
  bool operator==(const CompilationInfo &) const = default;
};

} // namespace pliant
