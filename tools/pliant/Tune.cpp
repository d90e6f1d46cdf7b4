#include "measure/tune/Tuner.h"
#include "tools/pliant/Commands.h"
#include "tools/pliant/Signals.h"
#include "tools/pliant/TuneReport.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <iostream>
#include <unistd.h>

namespace pliant::tool {
namespace {

namespace json = llvm::json;

measure::Sizes parseShape(const std::string &text) {
  measure::Sizes sizes;
  if (text.empty())
    return sizes;
  for (const llvm::StringRef pair : llvm::split(text, ',')) {
    const auto [name, digits] = pair.rsplit('=');
    int64_t size = 0;
    if (!json::isUTF8(name) || name.trim().empty() || digits.trim().getAsInteger(10, size) || size < 0)
      throw UsageError("--at '" + text + "': expected NAME=SIZE, with commas between several");
    if (!sizes.emplace(name.trim(), size).second)
      throw UsageError("--at '" + text + "': '" + name.trim().str() + "' is given twice");
  }
  return sizes;
}

/// Each once. A dimension that --dim has fixed is gone from the model, so it is left out here too.
std::vector<measure::Sizes> parseShapes(const std::vector<std::string> &texts, const ShapeOptions &promised) {
  std::vector<measure::Sizes> shapes;
  for (const std::string &text : texts.empty() ? std::vector<std::string>{""} : texts) {
    measure::Sizes sizes = parseShape(text);
    for (const auto &[name, range] : promised.dims)
      if (const auto given = sizes.find(name); given != sizes.end() && range.least == range.most) {
        if (given->second != range.least)
          throw UsageError("--at '" + text + "': --dim has fixed '" + name + "' at " + std::to_string(range.least));
        sizes.erase(given);
      }
    if (!llvm::is_contained(shapes, sizes))
      shapes.push_back(sizes);
  }
  return shapes;
}

void emit(llvm::StringRef event, json::Value value) {
  std::cout << llvm::formatv("{0}", json::Value(json::Object{{event, std::move(value)}})).str()
            << std::endl; // NOLINT(performance-avoid-endl): the other end waits for it.
}

/// Has the program at the other end of the standard streams choose. It answers with a configuration on each line, the
/// most hopeful first, and then an empty line.
std::vector<tune::Proposal> ask(const tune::State &state, const tune::Site &site, const tune::Workload &workload) {
  std::vector<tune::Proposal> proposals = tune::proposeMoves(state, site, workload);
  std::ranges::sort(proposals, std::greater(), &tune::Proposal::hope);
  json::Array neighbours;
  for (const tune::Proposal &each : proposals)
    if (each.hope > 0)
      neighbours.push_back(each.move.to.str());
  json::Object question = describeSite(state, site, workload);
  question["neighbours"] = std::move(neighbours);
  emit("ask", std::move(question));
  proposals.clear();
  for (std::string line; std::getline(std::cin, line) && !line.empty();)
    proposals.push_back({{CompilationInfo::parse(line), "custom", 1}, std::pow(0.5, proposals.size())});
  return proposals;
}

/// On a terminal one line is drawn over and over. A log gets a line for each stage, and one every few seconds.
class Progress {
public:
  void show(const std::string &line, std::string_view stage, double now) {
    constexpr double kLogInterval = 5;
    if (isTerminal)
      std::cerr << '\r' << line << "\033[K" << std::flush;
    else if (stage != lastStage || now >= lastTime + kLogInterval)
      std::cerr << line << '\n';
    else
      return;
    lastStage = stage;
    lastTime = now;
  }

  void clear() {
    if (isTerminal && !std::exchange(lastStage, "").empty())
      std::cerr << "\r\033[K" << std::flush;
  }

private:
  const bool isTerminal = isatty(STDERR_FILENO) != 0;
  std::string lastStage;
  double lastTime = 0;
};

} // namespace

bool tuneCommand(const ModelArguments &model, const TuneArguments &tune, const std::filesystem::path &output,
                 bool asJson) {
  if (model.namesArtifact())
    throw UsageError("tuning compiles kernels anew, so it needs the source of " + model.path.string());
  const auto &debug = model.compile.get<DebugOptions>();
  if (!debug.stopAfter.empty() || !debug.dumpDir.empty() || !model.compile.get<HostOptions>().exportDir.empty())
    throw UsageError("--stop-after, --dump-ir and --export are not for 'pliant tune'");
  if (!std::isfinite(tune.budget))
    throw UsageError("--budget must be finite");
  // Of all that it reads, it may update a tuning file.
  ModelArguments others = model;
  if (std::error_code ignored; std::filesystem::equivalent(model.compile.get<TuningOptions>().file, output, ignored))
    others.compile.edit<TuningOptions>() = {};
  others.protectFiles(output);
  tune::Job job{model.path,    output,
                model.compile, parseShapes(tune.shapes, model.compile.get<ShapeOptions>()),
                model.threads, [&](const pliant_model &loaded) { return model.readInputs(loaded); }};
  if (tune.asks)
    job.propose = ask;

  tune::Budget budget(tune.budget, wasInterrupted());
  Progress progress;
  const llvm::scope_exit cleanUp([&] { progress.clear(); });
  json::Value report = nullptr;
  job.progress = [&](const tune::State *state, std::string_view stage) {
    // While the model is compiled there is nothing to save, and an interrupt need not wait.
    if (stage == "profiling")
      deferInterrupt();
    if (stage == "done")
      report = tuneReport(*state);
    else if (tune.events)
      emit("progress", progressLine(state, budget, stage));
    else
      progress.show(progressLine(state, budget, stage), stage, budget.spent());
  };
  tune::run(job, budget);
  progress.clear();

  if (budget.interrupted)
    std::cerr << "note: interrupted; " << output.string() << " has the best so far, and a second run goes on from it\n";
  else if (report.getAsObject()->getInteger("candidates") == 0 && budget.spent() > budget.seconds / 2)
    std::cerr << "note: the budget left no time to search after compiling and profiling\n";
  if (tune.events)
    emit("report", json::Array{report, tuneTables(report)});
  else
    std::cout << (asJson ? llvm::formatv("{0:2}\n", report).str() : tuneTables(report));
  return !budget.interrupted;
}

} // namespace pliant::tool
