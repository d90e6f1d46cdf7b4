#include "tools/pliant/TuneReport.h"

#include "compiler/support/Json.h"
#include "tools/pliant/Description.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace pliant::tool {
namespace {

namespace json = llvm::json;
using tune::Site;
using tune::State;
using tune::Workload;

double tunedSeconds(const State &state, const Workload &workload) {
  double seconds = workload.seconds;
  for (const auto &[site, own] : workload.siteSeconds)
    seconds -= own * (1 - std::exp(-state.sites[site].gain));
  return seconds;
}

json::Object describeKernel(const State &state, const Site &site) {
  const TunableKernel &kernel = state.kernelOf(site);
  return json::Object{{"name", jsonText(kernel.name)}, {"signature", kernel.key.signature},
                      {"target", kernel.key.target},   {"extents", json::Array(site.extents)},
                      {"untuned", site.untuned.str()}, {"best", state.infoOf(site, site.best).str()}};
}

json::Object describeShape(const State &state, const Workload &workload) {
  std::multimap<double, size_t, std::greater<>> slowestFirst;
  for (const auto &[site, seconds] : workload.siteSeconds)
    slowestFirst.emplace(seconds, site);
  json::Array kernels;
  for (const auto &[seconds, site] : slowestFirst) {
    json::Object kernel = describeKernel(state, state.sites[site]);
    kernel["untuned_ms"] = seconds * 1e3;
    kernel["tuned_ms"] = seconds * 1e3 * std::exp(-state.sites[site].gain);
    kernels.push_back(std::move(kernel));
  }
  return json::Object{{"sizes", tune::asJson(workload.sizes)},
                      {"untuned_ms", workload.seconds * 1e3},
                      {"tuned_ms", tunedSeconds(state, workload) * 1e3},
                      {"kernels", std::move(kernels)}};
}

/// "NAME = VALUE" for each field that is printed.
std::vector<std::string> fieldsOf(const json::Value &text) {
  const CompilationInfo info = CompilationInfo::parse(plainText(text));
  std::vector<std::string> fields;
  for (const std::string &record : {info.lowering.str(), info.translation.str()})
    for (const llvm::StringRef piece : llvm::split(llvm::StringRef(record).drop_front().drop_back(), ", "))
      if (piece.contains('='))
        fields.push_back(piece.str());
      else
        fields.back() += ", " + piece.str();
  return fields;
}

std::string changesIn(const json::Value &kernel) {
  const std::vector<std::string> before = fieldsOf(member(kernel, "untuned")), after = fieldsOf(member(kernel, "best"));
  std::vector<std::string> changes;
  for (const std::string &field : after)
    if (!llvm::is_contained(before, field))
      changes.push_back(field);
  for (const std::string &field : before)
    if (const std::string name = field.substr(0, field.find(" ="));
        llvm::none_of(after, [&](const std::string &each) { return each.starts_with(name + " ="); }))
      changes.push_back("no " + name);
  return llvm::join(changes, ", ");
}

std::string row(const std::string &name, const std::string &extents, const json::Value &times,
                const std::string &changes) {
  const double before = number(times, "untuned_ms"), after = number(times, "tuned_ms");
  const std::string text = llvm::formatv("{0,-20} {1,-20} {2,10:f4} {3,10:f4} {4,7:f2}x  {5}", name, extents, before,
                                         after, after > 0 ? before / after : 1, changes);
  return llvm::StringRef(text).rtrim().str() + "\n";
}

} // namespace

std::string progressLine(const State *state, const tune::Budget &budget, std::string_view stage) {
  constexpr int kWidth = 24;
  std::string bar(static_cast<size_t>(std::min(budget.spent() / budget.seconds, 1.0) * kWidth), '#');
  bar.resize(kWidth, '.');
  std::string line = llvm::formatv("[{0}] {1:f0}/{2:f0} s  {3}", bar, budget.spent(), budget.seconds, stage);
  if (!state || state->candidates.all.empty())
    return line;
  double gain = 0;
  for (const Workload &workload : state->workloads)
    if (workload.seconds > 0)
      gain +=
          std::log(workload.seconds / tunedSeconds(*state, workload)) / static_cast<double>(state->workloads.size());
  return line + llvm::formatv(": {0} candidates, {1:f2}x", state->candidates.all.size(), std::exp(gain)).str();
}

json::Object tuneReport(const State &state) {
  json::Array shapes, dropped;
  for (const Workload &workload : state.workloads)
    shapes.push_back(describeShape(state, workload));
  for (const tune::Candidate &candidate : state.candidates.all)
    if (!candidate.failure.empty())
      dropped.push_back(json::Object{{"name", jsonText(state.model.kernels[candidate.kernel].name)},
                                     {"compilation_info", candidate.info.str()},
                                     {"reason", candidate.failure}});
  return json::Object{{"shapes", std::move(shapes)},
                      {"dropped", std::move(dropped)},
                      {"candidates", state.candidates.all.size()},
                      {"entries", state.result().size()},
                      {"threads", state.rig.threads},
                      {"seconds", state.budget.spent()},
                      {"interrupted", state.budget.interrupted.load()}};
}

std::string tuneTables(const json::Value &report) {
  std::string text;
  for (const json::Value &shape : items(member(report, "shapes"))) {
    std::map<std::string, std::string> sizes;
    for (const auto &[name, size] : *member(shape, "sizes").getAsObject())
      sizes[name.str()] = name.str() + "=" + plainText(size);
    if (!sizes.empty())
      text += "at " + llvm::join(llvm::make_second_range(sizes), ",") + "\n";
    text += llvm::formatv("{0,-20} {1,-20} {2,10} {3,10} {4,8}  {5}\n", "kernel", "rows, columns, depth", "before ms",
                          "after ms", "speed-up", "changes");
    for (const json::Value &kernel : items(member(shape, "kernels")))
      text += row(plainText(member(kernel, "name")), plainText(member(kernel, "extents")), kernel, changesIn(kernel));
    text += row("all", "", shape, "") + "\n";
  }
  for (const json::Value &each : items(member(report, "dropped")))
    text += "dropped for " + plainText(member(each, "name")) + ": " + plainText(member(each, "reason")) + "\n  " +
            plainText(member(each, "compilation_info")) + "\n";
  return text + llvm::formatv("{0:f0} candidates in {1:f1} s; threads: {2:f0}; entries in the tuning file: {3:f0}\n",
                              number(report, "candidates"), number(report, "seconds"), number(report, "threads"),
                              number(report, "entries"))
                    .str();
}

json::Object describeSite(const State &state, const Site &site, const Workload &workload) {
  json::Object description = describeKernel(state, site), tried;
  for (const auto &[info, gain] : site.tried)
    tried[info] = gain ? json::Value(std::exp(*gain)) : nullptr;
  description["tried"] = std::move(tried);
  description["sizes"] = tune::asJson(workload.sizes);
  for (const auto &[number, seconds] : workload.siteSeconds)
    if (&state.sites[number] == &site)
      description["share"] = seconds / workload.seconds;
  return description;
}

} // namespace pliant::tool
