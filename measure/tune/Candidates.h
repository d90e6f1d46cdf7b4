#pragma once

#include "compiler/codegen/TemporaryFolder.h"
#include "compiler/driver/TunableModel.h"
#include "measure/tune/Budget.h"
#include "measure/tune/Child.h"

#include <deque>

namespace pliant::tune {

/// Among the numbers of candidates, it stands for the code that the loaded model has.
inline constexpr int64_t kOwn = -1;

/// One configuration of one kernel.
struct Candidate {
  size_t kernel;
  CompilationInfo info;
  bool isCompiled = false;
  bool isIllegal = false;
  std::string failure; ///< Why it was dropped, if it was.
};

/// Compiles each at most once, in child processes, whatever the number of shapes that it is tried at.
class Candidates {
public:
  Candidates(const TunableModel &model, const TemporaryFolder &folder, const Budget &budget);

  int64_t numberOf(size_t kernel, const CompilationInfo &info);
  /// Whether numberOf has met it.
  bool has(size_t kernel, const CompilationInfo &info) const { return numbers.contains({kernel, info.str()}); }
  /// Afterwards each is compiled or has a failure.
  void compile(std::span<const int64_t> wanted);
  std::string pathOf(int64_t number) const { return folder.pathOf(std::to_string(number)); }

  std::deque<Candidate> all;

private:
  struct Compiler {
    std::optional<Child> child;
    int64_t job = kOwn;
    double since = 0;
  };

  void start(Compiler &compiler, int64_t number);
  void collect(Compiler &compiler);

  const TunableModel &model;
  const TemporaryFolder &folder;
  const Budget &budget;
  std::map<std::pair<size_t, std::string>, int64_t> numbers;
  std::deque<Compiler> compilers;
};

} // namespace pliant::tune
