// The subcommands. Main.cpp fills in their arguments, and turns what they throw into an exit status.
#pragma once

#include "measure/Benchmark.h"
#include "tools/pliant/ModelArguments.h"

namespace pliant::tool {

void compileCommand(const ModelArguments &model, const std::filesystem::path &output);

void runCommand(const ModelArguments &model, const std::filesystem::path &output, double timeout);

void benchCommand(ModelArguments model, const measure::BenchmarkOptions &options, bool json);

void inspectCommand(const ModelArguments &model, bool json);

} // namespace pliant::tool
