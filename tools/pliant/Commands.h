// The subcommands. Main.cpp fills in their arguments, and turns what they throw into an exit status.
#pragma once

#include "measure/Benchmark.h"
#include "tools/pliant/ModelArguments.h"

namespace pliant::tool {

/// pliant.compile only reads the output, and is told the files that the artifact must not be saved over, between nulls.
void compileCommand(const ModelArguments &model, const std::filesystem::path &output, bool isForPython);

void runCommand(const ModelArguments &model, const std::filesystem::path &output, double timeout);

struct BenchArguments {
  measure::BenchmarkOptions timing;
  bool profile = false;
  std::string trace; ///< If not empty, where to write the profile as a Chrome trace.
};

void benchCommand(ModelArguments model, const BenchArguments &bench, bool json);

void explainCommand(ModelArguments arguments, const measure::BenchmarkOptions &timing, const std::string &output);

struct VerifyArguments {
  std::string against, inputs;
  std::optional<double> tolerance; ///< By default it goes by the model's precision.
  double timeout = 0;
};

/// False if the model and its source disagree.
bool verifyCommand(ModelArguments arguments, VerifyArguments verify, bool json);

struct TuneArguments {
  std::vector<std::string> shapes; ///< Each is NAME=SIZE,NAME=SIZE.
  double budget = 60;
  /// For pliant.tune: all output is lines of JSON, and with `asks` candidates come from standard input.
  bool events = false, asks = false;
};

/// False if it was interrupted.
bool tuneCommand(const ModelArguments &model, const TuneArguments &tune, const std::filesystem::path &output,
                 bool json);

void operatorsCommand();

void tasksCommand();

void inspectCommand(const ModelArguments &model, bool json);

} // namespace pliant::tool
