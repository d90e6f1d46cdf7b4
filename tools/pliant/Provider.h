// The two commands that the execution provider for ONNX Runtime starts. provider/Compiler.cpp has the other end of
// each. They write fields that end in a null, and end when their standard input does.
#pragma once

#include "tools/pliant/ModelArguments.h"

namespace pliant::tool {

/// For each byte of input, reads the model's file anew and writes its Survey: the refusal, a count and so many pairs of
/// an output and a reason, and a count and so many pairs of an output and its sizes, each followed by a space.
void answerSupportQueries(const ModelArguments &model);

/// Writes the path of the model's artifact, and keeps that file until a byte of input says 'y'. After any other, the
/// file is taken to be damaged, and another may be offered.
void offerArtifact(const ModelArguments &model);

} // namespace pliant::tool
