#include "compiler/backend/gpu/emit/Team.h"

#include "compiler/backend/gpu/generators/Generators.h"

#include <bit>

namespace pliant::gpu {

Team::Team(Kernel &kernel, Dim rows) : size(kernel.config.cacheTile[0]), kernel(kernel) {
  Code &code = kernel.code;
  int64_t teams = kernel.threads / size;
  bool lieApart = kernel.config.vectorAxis != 0;
  stride = lieApart ? teams : 1;
  groups = ceilDiv(rows, teams);
  Dim team = lieApart ? mod(kernel.thread, teams) : floorDiv(kernel.thread, size);
  member = code.name(code.index(lieApart ? floorDiv(kernel.thread, teams) : mod(kernel.thread, size)), size);
  first = code.index(lieApart ? team : team * size);
  Text wanted = code.index(kernel.group(groups) * teams + team);
  hasRow = code.let("b8", wanted + " < " + code.index(rows));
  row = code.name(hasRow + " ? " + wanted + " : " + code.index(rows - 1), rows);
}

Text Team::slot(const Text &array, const Text &which) const {
  return array + "[" + first + " + (" + which + ") * " + std::to_string(stride) + "]";
}

Text Team::share(Type element, const Text &value) {
  auto [entry, isNew] = arrays.try_emplace(element);
  if (isNew)
    entry->second = kernel.allocateLocal(element, kernel.threads);
  else
    kernel.barrier();
  kernel.code.assign(slot(entry->second, kernel.code.index(member)), value);
  kernel.barrier();
  return entry->second;
}

Text Team::combine(graph::Combiner combiner, Type element, const Text &value) {
  if (size == 1)
    return value;
  // Two rounds, each of about the square root of the size: barriers cost more than reads that all members share.
  Code &code = kernel.code;
  Text array = share(element, value), type = typeName(element), own = code.index(member);
  auto gather = [&](const Text &start, int64_t count, int64_t step) {
    Text total = code.variable(type, identityOf(combiner, element));
    code.loop(count, [&](Dim each) {
      Text next = code.let(type, slot(array, start + " + " + code.index(each * step)));
      code.assign(total, gpu::combine(combiner, element, total, next));
    });
    return total;
  };
  constexpr int64_t kFewMembers = 16;
  if (size <= kFewMembers)
    return gather("0", size, 1);
  int64_t parts = int64_t{1} << (std::bit_width(static_cast<uint64_t>(size)) - 1) / 2;
  code.when(own + " < " + std::to_string(parts),
            [&] { code.assign(slot(array, own), gather(own, size / parts, parts)); });
  kernel.barrier();
  return gather("0", parts, 1);
}

Text Team::combineEarlier(graph::Combiner combiner, Type element, const Text &value) {
  Code &code = kernel.code;
  Text total = code.variable(typeName(element), identityOf(combiner, element));
  if (size == 1)
    return total;
  Text array = share(element, value);
  code.loop(member, [&](Dim earlier) {
    Text next = code.let(typeName(element), slot(array, code.index(earlier)));
    code.assign(total, gpu::combine(combiner, element, total, next));
  });
  return total;
}

int64_t teamSizeFor(Dim length, Dim rows) {
  constexpr int64_t kElementsEach = 8, kFewRows = 64, kUnknownLength = 512;
  int64_t most = length.range().most;
  if (!length.constant() && !provablyLessEqual(rows, kFewRows))
    most = std::min(most, kUnknownLength);
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(most / kElementsEach, 1, kWorkgroupSize)));
}

} // namespace pliant::gpu
