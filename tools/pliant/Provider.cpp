#include "tools/pliant/Provider.h"

#include "compiler/driver/Driver.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/import/Survey.h"
#include "compiler/support/Error.h"

#include <iostream>

namespace pliant::tool {
namespace {

/// A name that a model made up may hold a null, and a message may quote it.
void writeField(const std::string &text) { std::cout << text.substr(0, text.find('\0')) << '\0'; }

} // namespace

void answerSupportQueries(const ModelArguments &model) {
  const std::unique_ptr<mlir::MLIRContext> context = makeContext();
  while (std::cin.get() != EOF) {
    const Survey survey = surveyOnnx(*context, model.path);
    writeField(survey.refusal);
    writeField(std::to_string(survey.refusedNodes.size()));
    for (const auto &[output, reason] : survey.refusedNodes) {
      writeField(output);
      writeField(reason);
    }
    writeField(std::to_string(survey.outputShapes.size()));
    for (const auto &[output, shape] : survey.outputShapes) {
      writeField(output);
      for (const int64_t size : shape)
        std::cout << size << ' ';
      writeField("");
    }
    std::cout.flush();
  }
}

void offerArtifact(const ModelArguments &model) {
  withArtifact(model.path, model.compile, [](const std::filesystem::path &artifact) {
    writeField(std::filesystem::absolute(artifact));
    std::cout.flush();
    if (std::cin.get() != 'y')
      throw CompileError("the provider could not read " + artifact.string());
  });
}

} // namespace pliant::tool
