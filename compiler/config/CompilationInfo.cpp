#include "compiler/config/CompilationInfo.h"

#include "compiler/support/Error.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>

namespace pliant {
namespace {

const std::vector<GeneratorForm> &forms() {
  static const std::vector<GeneratorForm> all{
#define PLIANT_GENERATOR(name, backend, ...) {#backend, __VA_ARGS__},
#include "compiler/config/Generators.def"
  };
  return all;
}

constexpr std::string_view kMnemonic = "#pliant.compilation_info",
                           kWordLetters = "abcdefghijklmnopqrstuvwxyz0123456789_";

std::string printField(const std::vector<int64_t> &values) {
  std::string text;
  for (int64_t value : values)
    text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

std::string printField(int64_t value) { return std::to_string(value); }
std::string printField(const std::string &word) { return word; }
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
    Words left;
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

  size_t choice(const Words &words) {
    std::string listed;
    for (size_t i = 0; i < words.size(); ++i) {
      if (accept(words[i]))
        return i;
      listed += (i ? ", " : "") + std::string(words[i]);
    }
    fail("one of " + listed);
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

  void read(int64_t &value) {
    skipSpace();
    auto [end, error] = std::from_chars(rest.begin(), rest.end(), value);
    if (error != std::errc())
      fail("an integer");
    rest.remove_prefix(end - rest.begin());
  }
  void read(std::vector<int64_t> &values) {
    separated("[", "]", [&] { read(values.emplace_back()); });
  }
  void read(std::string &word) {
    skipSpace();
    word = rest.substr(0, rest.find_first_not_of(kWordLetters));
    rest.remove_prefix(word.size());
  }
  template <typename Enum>
  void read(Enum &value) {
    value = static_cast<Enum>(choice(wordsOf(value)));
  }

  std::string_view rest;
};

void require(bool holds, const std::string &reason) {
  if (!holds)
    throw CompileError("illegal compilation_info: " + reason);
}

void requireTile(const std::string &name, const std::vector<int64_t> &tile, const std::vector<int64_t> &limits) {
  require(std::ranges::equal(tile, limits, [](int64_t size, int64_t limit) { return size >= 1 && size <= limit; }),
          name + " is " + printField(tile) + ", but this generator takes sizes from 1 up to " + printField(limits));
}

bool isPowerOfTwo(int64_t value, int64_t most) {
  return value >= 1 && value <= most && std::has_single_bit(static_cast<uint64_t>(value));
}

void validateLaunch(const TranslationInfo &info, const GeneratorForm &form) {
  require(isPowerOfTwo(info.vectorWidth, 16),
          "vector_width is " + std::to_string(info.vectorWidth) + ", not 1, 2, 4, 8 or 16");
  const bool hasGroups = !form.isForCpu() && !form.isLibrary();
  require(hasGroups || (info.workgroupSize == 0 && info.indexBits == 64),
          "only a gpu generator takes workgroup_size and index_bits");
  require(!hasGroups || isPowerOfTwo(info.workgroupSize, 1024), "workgroup_size must be a power of two, up to 1024");
  require(info.indexBits == 32 || info.indexBits == 64, "index_bits must be 32 or 64");
  require(form.isForCpu() || info.vectorWidth == 1 || std::ranges::count(form.fields, "unroll") > 0,
          "for the generator " + std::string(form.word) + ", vector_width must be 1");
  require(form.isForCpu() || info.threadSplit == ThreadSplit::Auto, "only a generator for the CPU takes thread_split");
}

void validateFields(const LoweringConfig &config, const GeneratorForm &form) {
  require(config.vectorAxis >= 0, "vector_axis is negative");
  require(config.unroll >= 1 && config.unroll <= 8, "unroll goes from 1 to 8");
  require(config.algorithm >= 0 && config.algorithm <= 63, "algorithm goes from 0 to 63");
  require(config.split >= 1 && config.split <= 1024, "split goes from 1 to 1024");
  require(config.lookahead >= 0 && config.lookahead <= 1024, "lookahead goes from 0 to 1024");
  require(config.dot.find_first_not_of(kWordLetters) == std::string::npos, "dot must be an instruction's name");
  forEachField(&config, [&](const std::string &name, auto member) {
    auto reads = [&](const GeneratorForm &each) { return std::ranges::count(each.fields, name) > 0; };
    require(config.*member == LoweringConfig().*member || reads(form) || std::ranges::none_of(forms(), reads),
            "the generator " + std::string(form.word) + " takes no " + name);
  });
}

} // namespace

const GeneratorForm &formOf(GeneratorId generator) { return forms()[static_cast<size_t>(generator)]; }

Words wordsOf(GeneratorId) {
  Words words;
  std::ranges::transform(forms(), std::back_inserter(words), &GeneratorForm::word);
  return words;
}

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
  const GeneratorForm &form = formOf(translation.generator);
  validateLaunch(translation, form);
  validateFields(lowering, form);
  const std::vector<int64_t> &registers = lowering.registerTile, &cache = lowering.cacheTile;
  std::vector<int64_t> cacheLimits = form.cacheTile;
  if (lowering.packing == Packing::Kept) {
    require(translation.generator == GeneratorId::Contraction, "only a contraction takes packing = kept");
    require(lowering.order == Order::Rows, "packing = kept needs order = rows");
    cacheLimits.insert(cacheLimits.begin() + 1, 64);
  }
  requireTile("register_tile", registers, form.registerTile);
  requireTile("cache_tile", cache, cacheLimits);
  require(translation.generator != GeneratorId::Winograd || cache[1] % 2 == 0,
          "the side of a Winograd patch is 2 or 4");
  if (translation.workgroupSize == 0)
    return;
  if (registers.size() < 2)
    return require(translation.workgroupSize % cache[0] == 0, "a team must divide its workgroup");
  require(cache[0] % registers[0] == 0, "a thread's rows must divide its workgroup's");
  require(translation.workgroupSize % (cache[0] / registers[0]) == 0, "the rows of threads must divide workgroup_size");
}

} // namespace pliant
