#include "compiler/codegen/Link.h"

#include "compiler/codegen/TemporaryFolder.h"
#include "compiler/support/Error.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/TargetParser/Triple.h"

LLD_HAS_DRIVER(elf)

namespace pliant {

std::string link(std::span<const std::string> objects, const Target &target, Linked kind) {
  TemporaryFolder folder;
  std::vector<std::string> words{"ld.lld", "-znoexecstack", "--threads=1", "-o", folder.pathOf("linked")};
  if (kind == Linked::Object)
    words.emplace_back("-r");
  else // Every model's library has the same names, and must find its own.
    words.insert(words.end(), {"-shared", "-s", "-Bsymbolic", kind == Linked::Library ? "-zdefs" : "-zundefs"});
  // The linker wants some input: an empty file reads as an empty script.
  words.insert(words.end(), {"-m", llvm::Triple(target.triple).isX86() ? "elf_x86_64" : "aarch64linux", "/dev/null"});
  for (size_t number = 0; number < objects.size(); ++number)
    words.push_back(folder.write(std::to_string(number) + ".o", objects[number]));

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  auto arguments = llvm::map_to_vector(words, [](const std::string &word) { return word.c_str(); });
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    throw InternalError("linking failed: " + messages);
  return folder.read("linked");
}

} // namespace pliant
