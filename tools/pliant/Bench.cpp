#include "measure/SampleInputs.h"
#include "tools/pliant/Commands.h"
#include "tools/pliant/Description.h"

#include <cstdio>
#include <numeric>

namespace pliant::tool {
namespace {

namespace json = llvm::json;

/// The sizes that --dim asks to be measured at. On an artifact that is all it does, so it stops being a compile option.
std::map<std::string, int64_t> takeSizes(ModelArguments &model) {
  const bool compiled = model.namesArtifact();
  std::map<std::string, int64_t> sizes;
  for (const auto &[name, range] : model.compile.dims) {
    if (compiled && range.least != range.most)
      throw UsageError("--dim takes one size for '" + name + "', as " + model.path.string() + " is already compiled");
    if (compiled)
      sizes[name] = range.least;
  }
  if (compiled)
    model.compile.dims.clear();
  return sizes;
}

json::Array kernelReports(const std::vector<double> &seconds, const json::Value &description) {
  const llvm::ArrayRef<json::Value> kernels = items(member(description, "kernels"));
  const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  json::Array reports;
  for (const auto [kernel, time] : llvm::zip(kernels, seconds))
    reports.push_back(json::Object{{"name", member(kernel, "name")},
                                   {"nodes", member(kernel, "nodes")},
                                   {"median_ms", time * 1e3},
                                   {"share", total > 0 ? time / total : 0}});
  return reports;
}

double number(const json::Value &object, llvm::StringRef key) { return member(object, key).getAsNumber().value_or(0); }

void printReport(const json::Value &report) {
  for (const json::Value &input : items(member(report, "inputs")))
    std::printf("input       %s [%s]\n", plainText(member(input, "name")).c_str(),
                plainText(member(input, "shape")).c_str());
  std::printf("threads     %.0f\ncallers     %.0f\nruns        %.0f\n", number(report, "threads"),
              number(report, "concurrency"), number(report, "runs"));
  std::printf("first run   %.4f ms\nfastest     %.4f ms\nmedian      %.4f ms\np99         %.4f ms\n",
              number(report, "first_ms"), number(report, "min_ms"), number(report, "median_ms"),
              number(report, "p99_ms"));
  std::printf("throughput  %.1f runs/s\n", number(report, "runs_per_second"));

  const llvm::ArrayRef<json::Value> kernels = items(member(report, "kernels"));
  if (!kernels.empty())
    std::printf("\n%5s %10s %6s  %-24s %s\n", "#", "ms", "share", "kernel", "nodes");
  for (size_t i = 0; i < kernels.size(); ++i)
    std::printf("%5zu %10.4f %5.1f%%  %-24s %s\n", i, number(kernels[i], "median_ms"),
                100 * number(kernels[i], "share"), plainText(member(kernels[i], "name")).c_str(),
                plainText(member(kernels[i], "nodes")).c_str());
}

} // namespace

void benchCommand(ModelArguments arguments, const measure::BenchmarkOptions &options, bool asJson) {
  const std::map<std::string, int64_t> sizes = takeSizes(arguments);
  measure::Feed feed = arguments.readInputs();
  const measure::Artifact artifact = arguments.open();
  const measure::Model model = arguments.load(*artifact);
  feed = measure::completeFeed(*model, std::move(feed), sizes);
  const measure::BenchmarkResult result = measure::benchmark(*model, feed, options);

  json::Array inputs;
  for (const auto &[name, array] : feed)
    inputs.push_back(json::Object{{"name", name}, {"shape", json::Array(array.shape)}});
  json::Object fields{{"inputs", std::move(inputs)},
                      {"threads", pliant_model_threads(model.get())},
                      {"concurrency", options.concurrency},
                      {"runs", result.runs},
                      {"first_ms", result.first * 1e3},
                      {"min_ms", result.least * 1e3},
                      {"median_ms", result.median * 1e3},
                      {"p99_ms", result.p99 * 1e3},
                      {"runs_per_second", result.runsPerSecond}};
  if (options.profile)
    fields["kernels"] = kernelReports(result.kernels, parseDescription(*artifact));

  const json::Value report(std::move(fields));
  if (asJson)
    std::puts(llvm::formatv("{0:2}", report).str().c_str());
  else
    printReport(report);
}

} // namespace pliant::tool
