#include "compiler/codegen/CCompiler.h"

#include "compiler/codegen/TemporaryFolder.h"
#include "compiler/support/Error.h"
#include "runtime/format/ProtectedFiles.h"

#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/StringSaver.h"

namespace pliant {

static bool isObjectFor(const std::string &bytes, const Target &target) {
  auto object = llvm::expectedToOptional(llvm::object::ObjectFile::createELFObjectFile({bytes, ""}));
  return object && (*object)->getArch() == llvm::Triple(target.triple).getArch();
}

std::string compileC(const std::map<std::string, std::string> &files, const std::string &main, const Target &target,
                     std::string command) {
  constexpr std::string_view kTriple = "{triple}";
  for (size_t place = 0; (place = command.find(kTriple)) != std::string::npos;)
    command.replace(place, kTriple.size(), target.triple);
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver saver(memory);
  llvm::SmallVector<const char *> split;
  llvm::cl::TokenizeGNUCommandLine(command, saver, split);
  auto refuse = [&](const std::string &cause) {
    return CompileError("--host-target emitc needs a C compiler for " + target.name + ", but '" + command + "' " +
                        cause);
  };
  if (split.empty())
    throw refuse("names none");
  llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName(split[0]);
  if (!program)
    throw refuse("was not found; name one with --c-compiler, or use --host-target llvm");
  format::protectFile(*program, "the C compiler");

  TemporaryFolder folder;
  for (const auto &[name, text] : files)
    folder.write(name, text);
  std::vector<std::string> words(split.begin(), split.end());
  words.insert(words.end(), {"-std=c11", "-O1", "-fPIC", "-ffreestanding", "-fno-stack-protector", "-c",
                             folder.pathOf(main), "-o", folder.pathOf("object")});
  if (std::optional<std::string> failure = folder.run(std::move(words)))
    throw refuse("failed: " + *failure);
  std::string bytes = folder.read("object");
  if (!isObjectFor(bytes, target))
    throw refuse("compiles for another architecture; try --c-compiler 'clang --target={triple}'");
  return bytes;
}

} // namespace pliant
