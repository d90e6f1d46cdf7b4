// CPU features, spelled as in LLVM.
#pragma once

#include <optional>
#include <string_view>

namespace pliant::format {

/// Whether this CPU has the feature and the operating system saves its registers. False for an unknown name.
bool hostHasFeature(std::string_view llvmName);

/// The x86-64 level, from 1 to 4, that brings in the feature. It is 5 for those beyond v4, and for unknown names.
/// On AArch64 it is 0 for the features of that architecture.
int levelOfFeature(std::string_view llvmName);

/// The highest level of feature that a target such as "cpu:x86-64-v3" may use, or nothing for an unknown name.
std::optional<int> levelOfTarget(std::string_view target);

} // namespace pliant::format
