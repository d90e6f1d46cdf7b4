#include "compiler/config/Providers.h"

#include "compiler/support/Error.h"
#include "compiler/support/Spelling.h"

namespace pliant {
namespace {

/// In the order of HostTarget.
const Texts kHostTargets = {"executor", "llvm", "emitc"};
/// In the order of DimNames.
const Texts kDimNames = {"hint", "promise", "ignore"};
/// In the order of Engine.
const Texts kEngines = {"none", "tensorrt", "onnxruntime"};

/// Parses integers between colons, which must not decrease.
std::vector<int64_t> parseRange(std::string_view text) {
  std::vector<int64_t> values;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view part = text.substr(start, text.find(':', start) - start);
    parseValue(part, values.emplace_back());
    start += part.size() + 1;
  }
  if (!std::ranges::is_sorted(values))
    throw CompileError("the numbers must go from least to most");
  return values;
}

const Texts kPrecisions = {"f32", "f16", "bf16", "int8", "int4"};
const Texts kPaddings = {"skip", "zero", "keep"};

template <typename Enum>
Enum chosen(const char *kind, std::string_view text, const Texts &words) {
  const auto found = std::ranges::find(words, text);
  if (found == words.end())
    throw CompileError(noSuchName(kind, text, words));
  return static_cast<Enum>(found - words.begin());
}

} // namespace

// Argument-dependent lookup finds the overloads below, which it would not in an unnamed namespace.

static void parseValue(std::string_view text, DimRange &range) {
  const std::vector<int64_t> sizes = parseRange(text);
  if (sizes.size() > 3)
    throw CompileError("expected SIZE, LEAST:MOST or LEAST:TYPICAL:MOST");
  if (sizes.front() < 0)
    throw CompileError("a size cannot be negative");
  range = {sizes.front(), sizes.back(), sizes.size() == 3 ? std::optional(sizes[1]) : std::nullopt};
}

static std::string printValue(const DimRange &range) {
  std::string text = std::to_string(range.least);
  if (range.typical)
    text += ":" + std::to_string(*range.typical);
  if (range.typical || range.most != range.least)
    text += ":" + std::to_string(range.most);
  return text;
}

static void parseValue(std::string_view text, ValueBounds &bounds) {
  const std::vector<int64_t> values = parseRange(text);
  if (values.size() != 2)
    throw CompileError("expected LEAST:MOST");
  bounds = {values[0], values[1]};
}

static std::string printValue(const ValueBounds &bounds) {
  return std::to_string(bounds.least) + ":" + std::to_string(bounds.most);
}

static std::string printValue(DimNames value) { return kDimNames[static_cast<size_t>(value)]; }

static void parseValue(std::string_view text, DimNames &value) { value = chosen<DimNames>("meaning", text, kDimNames); }

static std::string printValue(Precision value) { return kPrecisions[static_cast<size_t>(value)]; }

static void parseValue(std::string_view text, Precision &value) {
  value = chosen<Precision>("precision", text, kPrecisions);
}

static std::string printValue(Padding value) { return kPaddings[static_cast<size_t>(value)]; }

static void parseValue(std::string_view text, Padding &value) { value = chosen<Padding>("padding", text, kPaddings); }

static std::string printValue(const Pin &pin) { return pin.pattern + "=" + printValue(pin.device); }

static void parseValue(std::string_view text, Pin &pin) {
  const auto [pattern, device] = detail::splitNamed(text, /*isPath=*/false);
  pin = {pattern, findDevice(device)};
}

std::string printValue(Engine engine) { return kEngines[static_cast<size_t>(engine)]; }

void parseValue(std::string_view text, Engine &engine) { engine = chosen<Engine>("engine", text, kEngines); }

std::string printValue(HostTarget value) { return kHostTargets[static_cast<size_t>(value)]; }

static void parseValue(std::string_view text, HostTarget &value) {
  value = chosen<HostTarget>("host target", text, kHostTargets);
}

Provider ShapeOptions::declare() {
  return {"Shapes",
          {option<&ShapeOptions::dims>(
               {"dim", "NAME=SIZE|LEAST:MOST|LEAST:TYPICAL:MOST",
                "Fix a dimension, or promise its range, which is checked at run time. By default any size works.",
                Recorded::Fully, "dims"}),
           option<&ShapeOptions::dimNames>(
               {"dim-names", "hint|promise|ignore",
                "What it means that axes share a name. By default they may differ, except where that is slow."}),
           option<&ShapeOptions::overrides>({"override", "NAME",
                                             "Take this input from the caller, although it has an initializer.",
                                             Recorded::Fully, "overrides"}),
           option<&ShapeOptions::constants>(
               {"constant", "NAME=FILE.npy", "Bind an input at compile time.", Recorded::NameOnly, "constants"}),
           option<&ShapeOptions::valueBounds>(
               {"value-bounds", "NAME=LEAST:MOST", "The range of an integer input that decides shapes."}),
           option<&ShapeOptions::states>(
               {"state", "auto|OUTPUT=INPUT",
                "Feed an output to an input from run to run. With auto, each present* feeds its past_key_values*."})}};
}

Provider DeviceOptions::declare() {
  return {"Devices",
          {option<&DeviceOptions::targets>(
               {"target", "TARGET",
                "What to generate code for, such as cpu:x86-64-all, cpu:aarch64, opencl or cuda:sm_90. The default, "
                "cpu, is this machine. Of several CPUs, the best is chosen at load."}),
           option<&DeviceOptions::pins>(
               {"place", "GLOB=cpu|opencl|cuda",
                "Pin the nodes whose names match to a device. The others go to the accelerator among the targets."}),
           option<&DeviceOptions::offload>(
               {"offload", "tensorrt|onnxruntime", "Hand the clusters that it supports to this engine."}),
           option<&DeviceOptions::precision>(
               {"precision", "f32|f16|bf16|int8|int4",
                "With f16 and bf16, an accelerator stores weights and activations in that type. On a CPU, bf16 lets "
                "products by weights round their operands, and f16 changes nothing. With int8 and int4, the weights "
                "become integers of that size. The default, f32, keeps the model's own types."}),
           option<&DeviceOptions::padding>(
               {"padding", "skip|zero|keep",
                "By default the positions that a mask hides are not computed, unless an output depends on them. With "
                "zero, outputs are 0 there. With keep, all are computed."})}};
}

Provider CalibrationOptions::declare() {
  Option budget = option<&CalibrationOptions::maxError>(
      {"max-error", "E", "The relative error allowed on those samples. The layers that cost most of it stay wider."});
  budget.parse = [](CompileOptions &all, std::string_view text) {
    double &error = all.edit<CalibrationOptions>().maxError;
    parseValue(text, error);
    if (!(error > 0))
      throw CompileError("expected a number above 0, such as 0.01");
  };
  return {"Calibration",
          {option<&CalibrationOptions::samples>(
               {"calibrate", "DIR", "Sample inputs for --precision int8 or int4, as 'verify --inputs' takes them.",
                Recorded::NameOnly}),
           budget}};
}

Provider TensorRtOptions::declare() {
  return {"TensorRT",
          {option<&TensorRtOptions::level>(
               {"tensorrt-level", "0..5", "How long TensorRT searches for fast kernels. The default is 3."}),
           option<&TensorRtOptions::workspaceBytes>(
               {"tensorrt-workspace", "BYTES", "The most scratch memory that an engine may use."}),
           option<&TensorRtOptions::allowsTf32>(
               {"tensorrt-tf32", "true|false", "Let TensorRT round the factors of float32 products to 10 bits."})}};
}

Provider TuningOptions::declare() {
  return {
      "Tuning",
      {option<&TuningOptions::file>({"tuning", "FILE.json", "Apply what 'pliant tune' found.", Recorded::NameOnly})}};
}

Provider HostOptions::declare() {
  return {"Host target",
          {option<&HostOptions::target>(
               {"host-target", "executor|llvm|emitc",
                "The form of the host program: instructions for the runtime (the default), native code, or C."}),
           option<&HostOptions::cCompiler>(
               {"c-compiler", "COMMAND",
                "What compiles emitc's C into the artifact; {triple} stands for the target's. The default is cc.",
                Recorded::Never}),
           option<&HostOptions::exportDir>(
               {"export", "DIR", "Also write a folder that builds with only a C compiler.", Recorded::Never}),
           option<&HostOptions::exportName>(
               {"export-name", "NAME",
                "What the export's files and functions start with. By default, the model's name.", Recorded::Never})}};
}

Provider DebugOptions::declare() {
  return {
      "Debugging",
      {option<&DebugOptions::stopAfter>(
           {"stop-after", "STAGE", "Write the textual IR after this stage instead of an artifact.", Recorded::Never}),
       option<&DebugOptions::dumpDir>(
           {"dump-ir", "DIR", "Write the textual IR after every stage into this folder.", Recorded::Never})}};
}

Provider DriverOptions::declare() {
  return {"Task and cache",
          {option<&DriverOptions::task>(
               {"task", "NAME",
                "The pipeline to run; 'pliant tasks' lists them. The default is onnx-to-executable, "
                "stablehlo-to-executable or graph-to-executable, by the kind of the source.",
                Recorded::Never}),
           option<&DriverOptions::plugins>(
               {"plugin", "FILE.so", "Load a library of more tasks and extensions.", Recorded::Never, "plugins"}),
           option<&DriverOptions::cacheDir>(
               {"cache-dir", "DIR|off", "Reuse earlier compiles from this folder. 'compile' uses no cache without it.",
                Recorded::Never})}};
}

std::vector<Provider> ownProviders() {
  return {ShapeOptions::declare(),  DeviceOptions::declare(), CalibrationOptions::declare(), TensorRtOptions::declare(),
          TuningOptions::declare(), HostOptions::declare(),   DebugOptions::declare(),       DriverOptions::declare()};
}

Option findPythonOption(std::string_view pythonName) {
  Texts names;
  for (const Option &option : optionsOf(ownProviders())) {
    if (option.pythonName == pythonName)
      return option;
    names.push_back(option.pythonName);
  }
  throw CompileError(noSuchName("option", pythonName, names));
}

} // namespace pliant
