// The user's own data: arrays in .npy, .npz and .pb files.
#pragma once

#include "measure/Runtime.h"

namespace pliant::tool {

/// One array for the model's input called `name`. From a .npz it is the one of that name, or the only one.
NpyArray readInput(const pliant_model &model, const std::string &name, const std::filesystem::path &file);

/// The sets of inputs at a path: a .npz, or a folder of files for single inputs, or a folder of those.
std::vector<std::filesystem::path> findSamples(const std::filesystem::path &path);
/// Keeps this process from writing over their files.
void protectSamples(const std::filesystem::path &path);
measure::Feed readSample(const pliant_model &model, const std::filesystem::path &sample);

} // namespace pliant::tool
