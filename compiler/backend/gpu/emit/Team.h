#pragma once

#include "compiler/backend/gpu/emit/Kernel.h"

namespace pliant::gpu {

/// Gives each of some rows a team of threads, as many as the configuration says. A workgroup holds several teams. So
/// that every thread meets every barrier, the teams past the last row repeat it, and must store nothing.
class Team {
public:
  Team(Kernel &kernel, Dim rows);

  /// Where a member of this team keeps its value in an array that has one for each thread.
  Text slot(const Text &array, const Text &member) const;
  /// Combines the members' values, and gives each the outcome.
  Text combine(graph::Combiner combiner, Type element, const Text &value);
  /// The values of the members before this one, combined.
  Text combineEarlier(graph::Combiner combiner, Type element, const Text &value);

  const int64_t size;
  Dim groups, row, member;
  Text hasRow;

private:
  Text share(Type element, const Text &value);

  Kernel &kernel;
  Text first;     ///< The thread that is member 0.
  int64_t stride; ///< From one member to the next.
  llvm::DenseMap<Type, Text> arrays;
};

/// A power of two, such that each member has a few of a row's `length` elements.
int64_t teamSizeFor(Dim length, Dim rows);

} // namespace pliant::gpu
