// The command line of `pliant`. CLI11 is slow to compile, so only this file includes it.
#include "compiler/driver/Plugins.h"
#include "compiler/support/Error.h"
#include "compiler/support/Spelling.h"
#include "runtime/format/ProtectedFiles.h"
#include "tools/pliant/Commands.h"
#include "tools/pliant/Janitor.h"
#include "tools/pliant/Provider.h"
#include "tools/pliant/Samples.h"
#include "tools/pliant/Signals.h"

#include "llvm/ADT/ScopeExit.h"

#include <CLI/CLI.hpp>

#include <cstdio>

namespace pliant::tool {
namespace {

constexpr int kFaultStatus = 1;
constexpr int kUsageStatus = 2;
constexpr int kInterruptedStatus = 130;
constexpr const char *kSourceModel = "An ONNX or StableHLO file, or IR that Pliant dumped.";

struct Arguments {
  ModelArguments model;
  std::string output;
  double timeout = 0;
  BenchArguments bench;
  VerifyArguments verify;
  TuneArguments tune;
  bool json = false, isForPython = false;
  int status = 0;
};

CLI::Validator positive() {
  const auto check = [](const std::string &text) {
    return std::strtod(text.c_str(), nullptr) > 0 ? "" : "'" + text + "' is not a positive number";
  };
  return {check, ""};
}

void addCompileOption(CLI::App &command, const Provider &provider, const Option &option, CompileOptions &options) {
  const auto apply = [&](const CLI::results_t &texts) {
    try {
      for (const std::string &text : texts)
        option.apply(options, text);
    } catch (const CompileError &error) {
      throw UsageError(error.what());
    }
    return true;
  };
  command.add_option("--" + option.flag, CLI::callback_t(apply), option.help)
      ->type_name(option.valueName)
      ->multi_option_policy(option.repeatable ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::Throw)
      ->group(provider.title);
}

/// Every subcommand takes a model, and the options to compile it with.
CLI::App &addCommand(CLI::App &app, const char *name, const char *help, const char *modelHelp, ModelArguments &model) {
  CLI::App &command = *app.add_subcommand(name, help);
  command.add_option_function<std::string>(
             "MODEL", [&](const std::string &path) { model.path = path; }, modelHelp)
      ->type_name("")
      ->required();
  for (const Provider &provider : allProviders())
    for (const Option &option : provider.options)
      addCompileOption(command, provider, option, model.compile);
  return command;
}

void addInputAndThreads(CLI::App &command, ModelArguments &model) {
  command.add_option("--input", model.inputs, "An input's data, in a .npy, .npz or .pb file. Repeatable.")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  command.add_option("--threads", model.threads, "Threads for one run. By default, all that are available.")
      ->type_name("N")
      ->check(positive());
}

void addRunOptions(CLI::App &command, ModelArguments &model) {
  addInputAndThreads(command, model);
  command.add_option("--memory-limit", model.memoryLimit, "Refuse a run that needs more memory.")
      ->type_name("BYTES")
      ->check(positive());
  command.add_option("--max-cpu", model.maxCpu, "Use no code that needs more than this target offers.")
      ->type_name("TARGET");
}

void addTune(CLI::App &app, Arguments &a) {
  CLI::App &tune = addCommand(app, "tune", "Search for faster kernels, for --tuning.", kSourceModel, a.model);
  tune.add_option("--at", a.tune.shapes, "A shape to tune for. Repeatable. By default, the typical sizes of --dim.")
      ->type_name("NAME=SIZE,...")
      ->allow_extra_args(false);
  tune.add_option("--budget", a.tune.budget, "How long to take in all. The default is 60.")
      ->type_name("SECONDS")
      ->check(positive());
  tune.add_option("-o,--output", a.output, "The tuning file. If it exists, the search goes on from it.")
      ->type_name("FILE.json")
      ->required();
  addInputAndThreads(tune, a.model);
  tune.add_flag("--json", a.json, "Print JSON.");
  tune.add_flag("--events", a.tune.events)->group("");
  tune.add_flag("--ask", a.tune.asks)->group("");
  tune.callback([&] { a.status = tuneCommand(a.model, a.tune, a.output, a.json) ? 0 : kInterruptedStatus; });
}

void addCommands(CLI::App &app, Arguments &a) {
  const char *anyModel = "An artifact, or a source model to compile first.";

  CLI::App &compile = addCommand(app, "compile", "Compile a model to an artifact.", kSourceModel, a.model);
  compile.add_option("-o,--output", a.output, "Where to write the artifact. With --export it may be left out.")
      ->type_name("FILE");
  compile.add_flag("--for-python", a.isForPython)->group("");
  compile.callback([&] { compileCommand(a.model, a.output, a.isForPython); });

  CLI::App &run = addCommand(app, "run", "Run a model once.", anyModel, a.model);
  run.add_option("-o,--output", a.output, "Where to write the outputs.")->type_name("FILE.npz")->required();
  addRunOptions(run, a.model);
  run.add_option("--timeout", a.timeout, "Stop a run that takes longer.")->type_name("SECONDS")->check(positive());
  run.callback([&] { runCommand(a.model, a.output, a.timeout); });

  CLI::App &bench =
      addCommand(app, "bench", "Time a model. On an artifact, --dim sets the size to time it at.", anyModel, a.model);
  addRunOptions(bench, a.model);
  bench.add_option("--concurrency", a.bench.timing.concurrency, "Callers that run the model at once.")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  CLI::Option *seconds =
      bench.add_option("--seconds", a.bench.timing.seconds, "How long to measure. The default is 1.")
          ->type_name("SECONDS")
          ->check(positive());
  bench.add_option("--runs", a.bench.timing.runs, "Measure this many runs of each caller instead.")
      ->type_name("N")
      ->check(positive())
      ->excludes(seconds);
  bench.add_flag("--profile", a.bench.profile, "Also time each kernel, and compare it with the machine's limits.");
  bench.add_option("--trace", a.bench.trace, "Profile, and write the kernels as a Chrome trace.")
      ->type_name("FILE.json");
  bench.add_flag("--json", a.json, "Print JSON.");
  bench.callback([&] { benchCommand(a.model, a.bench, a.json); });

  CLI::App &verify = addCommand(app, "verify", "Compare a compiled model with its source on the reference interpreter.",
                                anyModel, a.model);
  addRunOptions(verify, a.model);
  verify.add_option("--against", a.verify.against, "The source model. An artifact needs it.")->type_name("FILE.onnx");
  verify
      .add_option("--inputs", a.verify.inputs,
                  "Data in .npy, .npz or .pb files. By default, inputs are made up at several shapes.")
      ->type_name("DIR")
      ->excludes("--input");
  verify
      .add_option("--rtol", a.verify.tolerance,
                  "The relative error to allow. The default is 1e-3, or 0.1 if products are in 16 bits or fewer.")
      ->type_name("R")
      ->check(CLI::Validator(
          [](const std::string &text) {
            return std::strtod(text.c_str(), nullptr) >= 0 && std::strtod(text.c_str(), nullptr) < 1e300
                       ? ""
                       : "'" + text + "' is not a finite number of at least 0";
          },
          ""));
  verify.add_option("--timeout", a.verify.timeout, "Stop if a run of the compiled model takes longer.")
      ->type_name("SECONDS")
      ->check(positive());
  verify.add_flag("--json", a.json, "Print JSON.");
  verify.callback([&] { a.status = verifyCommand(a.model, a.verify, a.json) ? 0 : kFaultStatus; });

  addTune(app, a);

  CLI::App &explain = addCommand(app, "explain", "Write a page about a model's kernels, their times and its memory.",
                                 anyModel, a.model);
  explain.add_option("-o,--output", a.output, "Where to write the page.")->type_name("FILE.html")->required();
  addRunOptions(explain, a.model);
  explain.add_option("--seconds", a.bench.timing.seconds, "How long to measure. The default is 1.")
      ->type_name("SECONDS")
      ->check(positive());
  explain.callback([&] { explainCommand(a.model, a.bench.timing, a.output); });

  CLI::App &inspect = addCommand(app, "inspect", "Describe a model's inputs, outputs and kernels.", anyModel, a.model);
  inspect.add_flag("--json", a.json, "Print JSON.");
  inspect.callback([&] { inspectCommand(a.model, a.json); });

  addCommand(app, "provider-support", "", "", a.model).group("")->callback([&] { answerSupportQueries(a.model); });
  addCommand(app, "provider-compile", "", "", a.model).group("")->callback([&] { offerArtifact(a.model); });

  app.add_subcommand("operators", "List the ONNX operators that can be compiled.")->callback(operatorsCommand);
  app.add_subcommand("tasks", "List the tasks, with their options and steps.")
      ->callback(tasksCommand)
      ->add_option("--plugin", "Load a library of more tasks and extensions.")
      ->type_name("FILE.so")
      ->take_all();
}

/// Throws if the fault is a command or a flag that does not exist.
void suggestSpelling(CLI::App &app) {
  const bool hasCommand = !app.get_subcommands().empty();
  CLI::App &command = hasCommand ? *app.get_subcommands().front() : app;
  Texts flags, commands;
  for (const CLI::Option *option : command.get_options())
    for (const std::string &name : option->get_lnames())
      flags.push_back("--" + name);
  for (const CLI::App *each : app.get_subcommands([](const CLI::App *sub) { return !sub->get_group().empty(); }))
    commands.push_back(each->get_name());
  for (const std::string &word : command.remaining()) {
    if (word.starts_with("--") && word != "--")
      throw UsageError(noSuchName("option", word.substr(0, word.find('=')), flags));
    if (!hasCommand && !word.starts_with("-"))
      throw UsageError(noSuchName("command", word, commands));
  }
}

int runCommandLine(int argc, char **argv) {
  loadPlugins({argv + 1, argv + argc});
  CLI::App app("Compiles a neural network once, and runs it at any input shape.", "pliant");
  app.set_version_flag("--version", std::string("pliant ") + pliant_version_string());
  app.require_subcommand(0, 1);
  Arguments arguments;
  addCommands(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &) {
    suggestSpelling(app);
    throw;
  }
  if (app.get_subcommands().empty())
    throw UsageError("expected a command: compile, run, bench, verify, tune, inspect, explain, tasks or operators");
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  return arguments.status;
}

int fail(int status, const char *message) {
  std::fprintf(stderr, "error: %s\n", message);
  if (status == kInternalErrorStatus)
    std::fputs("This is a bug in Pliant.\n", stderr);
  return status;
}

int exitStatus(pliant_status status) {
  if (status == PLIANT_ERROR_USAGE)
    return kUsageStatus;
  return status == PLIANT_ERROR_INTERNAL ? kInternalErrorStatus : kFaultStatus;
}

} // namespace
} // namespace pliant::tool

int main(int argc, char **argv) {
  using namespace pliant;
  using namespace pliant::tool;
  dieWithParent();
  startJanitor();
  const llvm::scope_exit dismiss(dismissJanitor);
  installSignalHandlers();
  quantize::sampleRunner = makeSampleRunner();
  try {
    return runCommandLine(argc, argv);
  } catch (const CLI::ParseError &error) {
    return fail(kUsageStatus, (std::string(error.what()) + "\nSee --help.").c_str());
  } catch (const UsageError &error) {
    return fail(kUsageStatus, error.what());
  } catch (const format::OverwriteError &error) {
    return fail(kUsageStatus, error.what());
  } catch (const CompileError &error) {
    return fail(kFaultStatus, error.what());
  } catch (const std::system_error &error) {
    return fail(kFaultStatus, error.what());
  } catch (const std::bad_alloc &) {
    return fail(kFaultStatus, "out of memory");
  } catch (const measure::RuntimeError &error) {
    return fail(exitStatus(error.status), error.what());
  } catch (const std::exception &error) {
    return fail(kInternalErrorStatus, error.what());
  }
}
