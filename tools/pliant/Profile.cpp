#include "tools/pliant/Profile.h"

#include "compiler/config/Target.h"
#include "measure/Formula.h"
#include "tools/pliant/Description.h"

#include <cstdio>
#include <numeric>

namespace pliant::tool {
namespace {

namespace json = llvm::json;

json::Object kernelReport(const json::Value &kernel, double seconds, const measure::Roofline &roofline,
                          const measure::Sizes &sizes) {
  const std::optional<int64_t> flops = measure::evaluate(plainText(member(kernel, "flops")), sizes);
  const std::optional<int64_t> bytes = measure::evaluate(plainText(member(kernel, "bytes")), sizes);
  json::Object report{{"name", member(kernel, "name")},
                      {"nodes", member(kernel, "nodes")},
                      {"median_ms", seconds * 1e3},
                      {"flops", flops},
                      {"bytes", bytes},
                      {"bound", nullptr},
                      {"roofline_share", nullptr}};
  if (flops && bytes && seconds > 0) {
    report["bound"] = roofline.memoryBinds(*flops, *bytes) ? "memory" : "compute";
    report["roofline_share"] = roofline.leastSeconds(*flops, *bytes) / seconds;
  }
  return report;
}

/// A figure in a table, or a question mark where it is unknown.
std::string cell(const json::Value &value, double scale, const char *format) {
  const std::optional<double> figure = value.getAsNumber();
  return figure ? llvm::formatv(format, *figure * scale).str() : "?";
}

} // namespace

measure::Profile profileOf(pliant_model &model, const measure::Feed &feed, const measure::BenchmarkOptions &timing) {
  const Target target = findTarget(pliant_model_target(&model));
  const auto width = target.vectorBytes == 64 ? measure::VectorWidth::Avx512 : measure::VectorWidth::Avx2;
  return measure::profile(model, feed, timing, {width, target.hasByteDot(), target.hasHalfDot()});
}

measure::Sizes measureSizes(pliant_model &model, const measure::Feed &feed, const json::Value &description) {
  measure::Sizes sizes = measure::sizesIn(model, feed);
  const llvm::ArrayRef<json::Value> kernels = items(member(description, "kernels"));
  for (const json::Value &mask : items(member(description, "padding"))) {
    // The first result of that size is the list of the live positions.
    const std::string live = plainText(member(mask, "live"));
    auto isList = [&](const json::Value &kernel) { return plainText(member(kernel, "shape")) == live; };
    std::pair<size_t, size_t> list{llvm::find_if(kernels, isList) - kernels.begin(), 0};
    if (live.empty() || list.first == kernels.size())
      continue;
    auto observe = [](void *context, size_t kernel, const void *, size_t bytes) {
      if (auto &[number, own] = *static_cast<decltype(list) *>(context); kernel == number)
        own = bytes;
    };
    const pliant_run_options options{.struct_size = sizeof options, .context = &list, .observe = observe};
    measure::Request(model, feed).run(&options);
    sizes[live] = static_cast<int64_t>(list.second / sizeof(int64_t));
  }
  return sizes;
}

void addProfile(json::Object &report, const measure::Profile &profile, const json::Value &description,
                const measure::Sizes &sizes) {
  const double total = std::accumulate(profile.kernels.begin(), profile.kernels.end(), 0.0);
  json::Array kernels;
  for (const auto [kernel, seconds, least] :
       llvm::zip(items(member(description, "kernels")), profile.kernels, profile.fastest)) {
    json::Object fields =
        kernelReport(kernel, seconds, profile.roofline.forFactors(plainText(member(kernel, "factors"))), sizes);
    fields["min_ms"] = least * 1e3;
    fields["share"] = total > 0 ? seconds / total : 0;
    kernels.push_back(std::move(fields));
  }
  report["kernels"] = std::move(kernels);
  report["roofline"] = json::Object{{"vector_bits", static_cast<int>(profile.width)},
                                    {"flops_per_second", profile.roofline.flopsPerSecond},
                                    {"bytes_per_second", profile.roofline.bytesPerSecond},
                                    {"int8_ops_per_second", profile.roofline.byteOpsPerSecond},
                                    {"bfloat16_flops_per_second", profile.roofline.halfFlopsPerSecond}};
}

void printProfile(const json::Value &report) {
  const json::Value &roofline = member(report, "roofline");
  if (const double peak = number(roofline, "int8_ops_per_second"); peak > 0)
    std::printf("int8 peak   %.1f GOP/s\n", peak * 1e-9);
  if (const double peak = number(roofline, "bfloat16_flops_per_second"); peak > 0)
    std::printf("bf16 peak   %.1f GFLOP/s\n", peak * 1e-9);
  std::printf("FMA peak    %.1f GFLOP/s with %.0f-bit vectors\nbandwidth   %.1f GB/s\n\n",
              number(roofline, "flops_per_second") * 1e-9, number(roofline, "vector_bits"),
              number(roofline, "bytes_per_second") * 1e-9);
  std::printf("%5s %10s %6s %11s %9s %8s %-7s  %-24s %s\n", "#", "ms", "share", "MFLOP", "MB", "roofline", "bound",
              "kernel", "nodes");
  for (const auto [i, kernel] : llvm::enumerate(items(member(report, "kernels"))))
    std::printf("%5zu %10.4f %5.1f%% %11s %9s %8s %-7s  %-24s %s\n", i, number(kernel, "median_ms"),
                100 * number(kernel, "share"), cell(member(kernel, "flops"), 1e-6, "{0:f3}").c_str(),
                cell(member(kernel, "bytes"), 1e-6, "{0:f3}").c_str(),
                cell(member(kernel, "roofline_share"), 100, "{0:f1}%").c_str(),
                plainText(member(kernel, "bound")).c_str(), plainText(member(kernel, "name")).c_str(),
                plainText(member(kernel, "nodes")).c_str());
}

void writeTrace(const json::Value &report, format::AtomicFile &file) {
  json::Array events;
  double start = 0;
  for (const json::Value &kernel : items(member(report, "kernels"))) {
    const double microseconds = number(kernel, "median_ms") * 1e3;
    events.push_back(json::Object{{"name", member(kernel, "name")},
                                  {"cat", "kernel"},
                                  {"ph", "X"},
                                  {"pid", 1},
                                  {"tid", 1},
                                  {"ts", start},
                                  {"dur", microseconds},
                                  {"args", kernel}});
    start += microseconds;
  }
  const json::Value trace = json::Object{{"traceEvents", std::move(events)}, {"otherData", member(report, "roofline")}};
  file.write(llvm::formatv("{0}\n", trace).str());
  file.commit();
}

} // namespace pliant::tool
