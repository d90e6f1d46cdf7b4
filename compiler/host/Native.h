// The host program as code, on the functions of runtime/format/pliant_host.h. One lowering writes it, through a builder
// for each dialect.
#pragma once

#include "compiler/host/Interface.h"

namespace pliant {

using mlir::ValueRange;

class NativeBuilder {
public:
  /// The host, an int64_t, a buffer, a string, and arrays of integers and of buffers.
  enum class Kind : uint8_t { Host, Integer, Buffer, Text, Integers, Buffers };
  enum class Test : uint8_t { Negative, NotNegative, NotZero };
  struct Parameter {
    Kind kind;
    std::string name; ///< An identifier.
  };
  using Body = llvm::function_ref<void()>;

  NativeBuilder() = default;
  NativeBuilder(const NativeBuilder &) = delete;
  NativeBuilder &operator=(const NativeBuilder &) = delete;
  virtual ~NativeBuilder() = default;

  virtual void declareKernel(StringRef symbol) = 0;
  /// One that returns nothing.
  virtual void function(StringRef name, ArrayRef<Parameter> parameters, bool isPublic, Body body) = 0;
  /// For people. Text from the model must have been through `cString`.
  virtual void comment(const std::string &line) = 0;

  virtual Value parameter(size_t position) = 0;
  /// Of a parameter that is an array.
  virtual Value element(size_t position, int64_t index) = 0;
  virtual Value integer(int64_t value) = 0;
  virtual Value text(StringRef bytes) = 0;
  virtual Value null() = 0;
  virtual Value kernel(StringRef symbol) = 0;
  /// An array of integers, buffers or texts that lasts until the next call has returned. It is null if it is empty.
  virtual Value list(Kind kind, ValueRange values) = 0;
  /// Gives null if there is no `result`.
  virtual Value call(StringRef name, std::optional<Kind> result, ValueRange arguments) = 0;

  virtual Value variable(Kind kind, Value initial) = 0;
  virtual Value load(Kind kind, Value variable) = 0;
  virtual void assign(Value variable, Value value) = 0;
  /// `otherwise` may be null.
  virtual void branch(Test test, Value value, Body then, Body otherwise = nullptr) = 0;
  /// Runs `body`, and again for as long as the integer `variable` is not 0.
  virtual void repeatWhile(Value variable, Body body) = 0;
};

/// Where one target's symbols go in a program that may hold other targets and other models.
struct NativeNames {
  std::string prefix; ///< An identifier.
  std::string target;

  /// The host program's function, a pliant_host_program.
  std::string program() const;
  std::string kernel(StringRef entry) const;
};

/// What the host must have room for.
struct NativeNeeds {
  std::vector<format::Device> arenas;
  uint32_t launches = 0;
};

struct LoweredHost {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  NativeNeeds needs;
};

/// Fills `into`, which `builder` writes to.
NativeNeeds lowerToNative(const HostInterface &interface, const NativeNames &names, NativeBuilder &builder,
                          mlir::ModuleOp into);

template <typename Dialect, typename Builder>
LoweredHost lowerToNative(const HostInterface &interface, const NativeNames &names) {
  mlir::MLIRContext *context = interface.module->getContext();
  context->loadDialect<Dialect>();
  LoweredHost lowered{mlir::ModuleOp::create(mlir::UnknownLoc::get(context))};
  Builder builder(*lowered.module);
  lowered.needs = lowerToNative(interface, names, builder, *lowered.module);
  return lowered;
}

} // namespace pliant
