#pragma once

#include "compiler/host/Native.h"
#include "compiler/host/Sizes.h"

namespace pliant {

/// Writes the body of a function whose first parameter is the host, and computes each size only once.
class BodyWriter {
public:
  explicit BodyWriter(NativeBuilder &builder) : b(builder) {}

protected:
  using Kind = NativeBuilder::Kind;
  using Test = NativeBuilder::Test;

  Value call(StringRef name, std::optional<Kind> result, ArrayRef<Value> arguments) {
    SmallVector<Value> all{b.parameter(0)};
    all.append(arguments.begin(), arguments.end());
    return b.call(name, result, all);
  }

  Value size(Dim dim) {
    if (auto found = sizes.find(dim); found != sizes.end())
      return found->second();
    if (auto value = dim.constant())
      return b.integer(*value);
    auto [op, x, y] = lastOperationOf(dim);
    Value result = call(kOperatorFunctions[static_cast<size_t>(op)], Kind::Integer, {size(x), size(y)});
    define(dim, [result] { return result; });
    return result;
  }

  SmallVector<Value> each(ArrayRef<Dim> dims) {
    return llvm::map_to_vector(dims, [&](Dim dim) { return size(dim); });
  }

  /// `read` is called at each use, so that nothing is written that nothing uses.
  void define(Dim dim, std::function<Value()> read) {
    sizes[dim] = std::move(read);
    defined.push_back(dim);
  }

  /// Runs `body`, and then forgets the sizes that it computed.
  void scoped(NativeBuilder::Body body) {
    size_t before = defined.size();
    body();
    while (defined.size() > before)
      sizes.erase(defined.pop_back_val());
  }

  void branch(Test test, Dim dim, NativeBuilder::Body then, NativeBuilder::Body otherwise = nullptr) {
    auto second = [&] { scoped(otherwise); };
    b.branch(test, size(dim), [&] { scoped(then); }, otherwise ? NativeBuilder::Body(second) : nullptr);
  }

  Value texts(ArrayRef<std::string> all) {
    auto values = llvm::map_to_vector(all, [&](const std::string &text) { return b.text(text); });
    if (!values.empty())
      values.push_back(b.null());
    return b.list(Kind::Text, values);
  }

  NativeBuilder &b;

private:
  /// In the order of format::Operator.
  static constexpr std::array kOperatorFunctions = {"pliant_add", "pliant_mul", "pliant_floordiv", "pliant_mod",
                                                    "pliant_min", "pliant_max", "pliant_broadcast"};

  std::unordered_map<Dim, std::function<Value()>> sizes;
  Shape defined;
};

} // namespace pliant
