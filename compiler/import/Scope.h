// Imports the nodes of one graph, in order.
#pragma once

#include "compiler/import/Node.h"
#include "compiler/import/Storage.h"

#include "llvm/ADT/StringMap.h"

namespace pliant::importer {

/// What all the graphs of a model share.
struct ImportContext {
  Emitter &emitter;
  Storage &storage;
  int64_t nodesImported = 0;
  int rankForks = 0; ///< How many forks for a RankDepends the import is inside.
};

/// The named values of a graph, which also sees those of the graphs around it. The model has passed `validateModel`.
class Scope {
public:
  Scope(ImportContext &context, const Scope *outer) : context(context), outer(outer) {}

  /// Takes the place of an initializer of that name.
  void define(StringRef name, const Datum &datum);
  const Datum &lookUp(StringRef name) const;
  bool isLive(StringRef name) const { return live.contains(name); }

  /// Imports only what the `wanted` outputs need, so that dead nodes make no checks.
  Data importGraph(const GraphDef &graph, ArrayRef<bool> wanted);
  /// The same for a branch of an If.
  Data importBranch(const GraphDef &graph, ArrayRef<bool> wanted);

  ImportContext &context;

private:
  const Datum *find(StringRef name) const;
  void markLive(const GraphDef &graph, ArrayRef<bool> wanted);
  std::optional<Data> forkByRank(size_t first, Dim condition, const GraphDef &graph, ArrayRef<bool> wanted);
  Data importFrom(size_t first, const GraphDef &graph, ArrayRef<bool> wanted);
  Data fork(size_t first, Dim condition, const GraphDef &graph, ArrayRef<bool> wanted);
  void importNode(const NodeDef &definition);
  /// The node that makes `name`, if that is a product by weights or reads what one gave. Otherwise null.
  const NodeDef *afterWeights(StringRef name) const;
  bool followsWeights(const NodeDef &definition) const;

  const Scope *outer;
  llvm::StringMap<Datum> values;
  llvm::StringSet<> live;
  llvm::StringMap<const NodeDef *> makersAfterWeights;
};

} // namespace pliant::importer
