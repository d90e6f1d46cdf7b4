#include "compiler/import/Order.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

namespace pliant::importer {

using Names = llvm::SmallVector<llvm::StringRef>;

Names namesReadBy(const NodeDef &node) {
  Names names(node.inputs.begin(), node.inputs.end());
  if (node.isCall)
    return names;
  for (const GraphDef *graph : node.subgraphs()) {
    llvm::StringSet<> own;
    Names read(graph->outputs.begin(), graph->outputs.end());
    for (const InputDef &input : graph->inputs)
      own.insert(input.name);
    for (const TensorDef &initializer : graph->initializers)
      own.insert(initializer.name);
    for (const NodeDef &inner : graph->nodes) {
      own.insert_range(inner.outputs);
      read.append(namesReadBy(inner));
    }
    llvm::copy_if(read, std::back_inserter(names), [&](llvm::StringRef name) { return !own.contains(name); });
  }
  return names;
}

void sortNodes(GraphDef &graph) {
  llvm::StringMap<size_t> makers;
  for (auto [position, node] : llvm::enumerate(graph.nodes))
    for (const std::string &output : node.outputs)
      if (!output.empty())
        makers.try_emplace(output, position);

  // Depth first, with a stack of its own, as a chain may have a million links.
  struct Visit {
    size_t node;
    Names unread;
  };
  std::vector<Visit> path;
  std::vector<bool> seen(graph.nodes.size());
  std::vector<size_t> order;
  auto visit = [&](size_t node) {
    if (!seen[node])
      path.push_back({node, namesReadBy(graph.nodes[node])});
    seen[node] = true;
  };
  for (size_t root = 0; root < graph.nodes.size(); ++root)
    for (visit(root); !path.empty();) {
      if (path.back().unread.empty()) {
        order.push_back(path.back().node);
        path.pop_back();
      } else if (auto maker = makers.find(path.back().unread.pop_back_val()); maker != makers.end()) {
        visit(maker->second);
      }
    }

  std::vector<NodeDef> sorted;
  sorted.reserve(order.size());
  for (size_t position : order)
    sorted.push_back(std::move(graph.nodes[position]));
  graph.nodes = std::move(sorted);
}

} // namespace pliant::importer
