#include "compiler/config/CompilationInfo.h"

#include "compiler/support/Error.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <charconv>

namespace pliant {
namespace {

constexpr std::array<std::string_view, 13> kGenerators{
    "loops",     "contraction",     "depthwise",     "sequential",     "winograd", "attention", "depth_first",
    "gpu_loops", "gpu_contraction", "gpu_attention", "gpu_sequential", "cublaslt", "cudnn"};
constexpr std::array<std::string_view, 4> kPackings{"none", "constant", "scratch", "kept"};
constexpr std::array<std::string_view, 3> kPrefetches{"none", "left", "right"};
constexpr std::array<std::string_view, 2> kOrders{"rows", "columns"};
constexpr std::array<std::string_view, 3> kEpilogues{"staged", "fetched", "direct"};
constexpr std::array<std::string_view, 3> kWidenings{"registers", "scratch", "none"};
constexpr std::array<std::string_view, 3> kThreadSplits{"auto", "none", "all"};
constexpr std::string_view kMnemonic = "#pliant.compilation_info";

std::string printList(std::span<const int64_t> values) {
  std::string text;
  for (int64_t value : values)
    text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

std::string printField(const std::vector<int64_t> &values) { return printList(values); }
std::string printField(int64_t value) { return std::to_string(value); }
std::string printField(auto value) { return wordFor(value); }

/// The first two fields, and any other that differs from its default.
template <typename Record>
std::string printRecord(const Record &record) {
  std::string text;
  int position = 0;
  forEachField(&record, [&](const std::string &name, auto member) {
    if (position++ < 2 || record.*member != Record().*member)
      text += (text.empty() ? "" : ", ") + name + " = " + printField(record.*member);
  });
  return "{" + text + "}";
}

class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) {}

  bool accept(std::string_view token) {
    skipSpace();
    bool found = rest.starts_with(token);
    rest.remove_prefix(found ? token.size() : 0);
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token))
      fail("'" + std::string(token) + "'");
  }

  template <typename T>
  T atEnd(T value) {
    skipSpace();
    if (!rest.empty())
      fail("nothing more");
    return value;
  }

  template <typename Record>
  Record record() {
    Record result;
    std::vector<std::string_view> left;
    forEachField(&result, [&](std::string_view name, auto) { left.push_back(name); });
    separated("{", "}", [&] {
      const std::string_view chosen = left[choice(left)];
      std::erase(left, chosen);
      expect("=");
      forEachField(&result, [&](std::string_view name, auto member) {
        if (name == chosen)
          read(result.*member);
      });
    });
    return result;
  }

private:
  [[noreturn]] void fail(const std::string &expected) const {
    throw CompileError("malformed compilation_info: expected " + expected + " at '" + std::string(rest.substr(0, 24)) +
                       "'");
  }

  void skipSpace() {
    while (!rest.empty() && std::isspace(static_cast<unsigned char>(rest[0])))
      rest.remove_prefix(1);
  }

  size_t choice(std::span<const std::string_view> words) {
    std::string listed;
    for (size_t i = 0; i < words.size(); ++i) {
      if (accept(words[i]))
        return i;
      listed += (i ? ", " : "") + std::string(words[i]);
    }
    fail("one of " + listed);
  }

  int64_t integer() {
    skipSpace();
    int64_t value = 0;
    auto [end, error] = std::from_chars(rest.begin(), rest.end(), value);
    if (error != std::errc())
      fail("an integer");
    rest.remove_prefix(end - rest.begin());
    return value;
  }

  template <typename Item>
  void separated(std::string_view open, std::string_view close, Item item) {
    expect(open);
    if (accept(close))
      return;
    do
      item();
    while (accept(","));
    expect(close);
  }

  void read(int64_t &value) { value = integer(); }
  void read(std::vector<int64_t> &values) {
    separated("[", "]", [&] { values.push_back(integer()); });
  }
  template <typename Enum>
  void read(Enum &value) {
    value = static_cast<Enum>(choice(wordsOf(value)));
  }

  std::string_view rest;
};

void requireTile(std::string_view name, std::span<const int64_t> tile, std::initializer_list<int64_t> limits) {
  auto within = [](int64_t size, int64_t limit) { return size >= 1 && size <= limit; };
  if (!std::ranges::equal(tile, limits, within))
    throw CompileError("illegal compilation_info: " + std::string(name) + " is " + printList(tile) +
                       ", but this generator takes sizes from 1 up to " + printList(limits));
}

void requireDivides(int64_t part, int64_t whole, const char *what) {
  if (whole % part != 0)
    throw CompileError(std::string("illegal compilation_info: ") + what);
}

void validateLaunch(const TranslationInfo &info) {
  const bool hasGroups = isForAccelerators(info.generator) && info.generator < Generator::CublasLt;
  if (!hasGroups && (info.workgroupSize != 0 || info.indexBits != 64))
    throw CompileError("illegal compilation_info: only a gpu generator takes workgroup_size and index_bits");
  if (hasGroups && (info.workgroupSize > 1024 || !std::has_single_bit(static_cast<uint64_t>(info.workgroupSize)) ||
                    info.workgroupSize < 1))
    throw CompileError("illegal compilation_info: workgroup_size must be a power of two, up to 1024");
  if (info.indexBits != 32 && info.indexBits != 64)
    throw CompileError("illegal compilation_info: index_bits must be 32 or 64");
  if (isForAccelerators(info.generator) && info.vectorWidth != 1)
    throw CompileError("illegal compilation_info: on an accelerator, vector_width must be 1");
  if (isForAccelerators(info.generator) && info.threadSplit != ThreadSplit::Auto)
    throw CompileError("illegal compilation_info: only a generator for the CPU takes thread_split");
}

/// The fields that only some generators read.
void validateProduct(const LoweringConfig &config, Generator generator) {
  const bool hasTiles = generator == Generator::Contraction || generator == Generator::DepthFirst;
  const bool multiplies = hasTiles || generator == Generator::Winograd || generator == Generator::Attention;
  const auto require = [&](bool holds, const std::string &reason) {
    if (!holds)
      throw CompileError("illegal compilation_info: " + reason);
  };
  require(config.unroll >= 1 && config.unroll <= 8, "unroll goes from 1 to 8");
  require(config.lookahead >= 0 && config.lookahead <= 1024, "lookahead goes from 0 to 1024");
  const std::string lacks = "the generator " + wordFor(generator) + " takes no ";
  require(multiplies || (config.unroll == 1 && config.lookahead == 0), lacks + "unroll or lookahead");
  require(hasTiles || config.epilogue == Epilogue::Staged, lacks + "epilogue");
  require(generator == Generator::Contraction || config.order == Order::Rows, lacks + "order");
  require(generator == Generator::Contraction || config.widening == Widening::Registers, lacks + "widening");
  require(generator == Generator::Contraction || config.packing != Packing::Kept,
          "only a contraction takes packing = kept");
  require(config.packing != Packing::Kept || config.order == Order::Rows, "packing = kept needs order = rows");
}

} // namespace

std::span<const std::string_view> wordsOf(Generator) { return kGenerators; }
std::span<const std::string_view> wordsOf(Packing) { return kPackings; }
std::span<const std::string_view> wordsOf(Prefetch) { return kPrefetches; }
std::span<const std::string_view> wordsOf(Order) { return kOrders; }
std::span<const std::string_view> wordsOf(Epilogue) { return kEpilogues; }
std::span<const std::string_view> wordsOf(Widening) { return kWidenings; }
std::span<const std::string_view> wordsOf(ThreadSplit) { return kThreadSplits; }

std::string LoweringConfig::str() const { return printRecord(*this); }
std::string TranslationInfo::str() const { return printRecord(*this); }

std::string CompilationInfo::str() const {
  return std::string(kMnemonic) + "<lowering_config = " + lowering.str() + ", translation_info = " + translation.str() +
         ">";
}

LoweringConfig LoweringConfig::parse(std::string_view text) {
  Parser parser(text);
  return parser.atEnd(parser.record<LoweringConfig>());
}

TranslationInfo TranslationInfo::parse(std::string_view text) {
  Parser parser(text);
  return parser.atEnd(parser.record<TranslationInfo>());
}

CompilationInfo CompilationInfo::parse(std::string_view text) {
  Parser parser(text);
  CompilationInfo info;
  for (std::string_view token : {kMnemonic.data(), "<", "lowering_config", "="})
    parser.expect(token);
  info.lowering = parser.record<LoweringConfig>();
  for (std::string_view token : {",", "translation_info", "="})
    parser.expect(token);
  info.translation = parser.record<TranslationInfo>();
  parser.expect(">");
  parser.atEnd(info).validate();
  return info;
}

void CompilationInfo::validate() const {
  int64_t width = translation.vectorWidth;
  if (width < 1 || width > 16 || !std::has_single_bit(static_cast<uint64_t>(width)))
    throw CompileError("illegal compilation_info: vector_width is " + std::to_string(width) + ", not 1, 2, 4, 8 or 16");
  validateLaunch(translation);
  if (lowering.vectorAxis < 0)
    throw CompileError("illegal compilation_info: vector_axis is negative");
  validateProduct(lowering, translation.generator);
  auto requireTiles = [&](std::initializer_list<int64_t> registers, std::initializer_list<int64_t> cache) {
    requireTile("register_tile", lowering.registerTile, registers);
    requireTile("cache_tile", lowering.cacheTile, cache);
  };
  switch (translation.generator) {
  case Generator::Loops:
    return requireTiles({8}, {64, 1 << 24});
  case Generator::Winograd:
    requireTiles({16, 16}, {1 << 12, 4});
    if (lowering.cacheTile[1] % 2 != 0)
      throw CompileError("illegal compilation_info: the side of a Winograd patch is 2 or 4");
    return;
  case Generator::Contraction:
    if (lowering.packing == Packing::Kept)
      return requireTiles({16, 16}, {1 << 12, 64, 1 << 16});
    [[fallthrough]];
  case Generator::Attention:
    return requireTiles({16, 16}, {1 << 12, 1 << 16});
  case Generator::DepthFirst:
    return requireTiles({16, 16, 16}, {1 << 16});
  case Generator::Depthwise:
    return requireTiles({16}, {});
  case Generator::GpuLoops:
  case Generator::GpuSequential:
    requireTiles({}, {1024});
    return requireDivides(lowering.cacheTile[0], translation.workgroupSize, "a team must divide its workgroup");
  case Generator::GpuContraction:
  case Generator::GpuAttention:
    requireTiles({16, 16}, {256, 64});
    requireDivides(lowering.registerTile[0], lowering.cacheTile[0], "a thread's rows must divide its workgroup's");
    return requireDivides(lowering.cacheTile[0] / lowering.registerTile[0], translation.workgroupSize,
                          "the rows of threads must divide workgroup_size");
  case Generator::Sequential:
  case Generator::CublasLt:
  case Generator::Cudnn:
    return requireTiles({}, {});
  }
}

} // namespace pliant
