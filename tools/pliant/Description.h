// Reading an artifact's JSON description. Artifacts outlive releases, so any key may be absent.
#pragma once

#include "pliant/pliant.h"

#include "llvm/Support/JSON.h"

#include <string>

namespace pliant::tool {

llvm::json::Value parseDescription(const pliant_artifact &artifact);

/// Null if there is no such member.
const llvm::json::Value &member(const llvm::json::Value &object, llvm::StringRef key);

/// 0 if there is no such number.
double number(const llvm::json::Value &object, llvm::StringRef key);

/// Empty if the value is not an array.
llvm::ArrayRef<llvm::json::Value> items(const llvm::json::Value &array);

/// For people: without quotes, and with commas between the items of an array or object.
std::string plainText(const llvm::json::Value &value);

} // namespace pliant::tool
