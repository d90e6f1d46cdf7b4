// NVRTC, modules and launches. A "cubin" is the source itself, which is compiled as C++ when it is loaded.
#include "tests/mock_cuda/Mock.h"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <unistd.h>
#include <vector>

namespace {

using mock::require;

struct Function {
  void (*run)(void **arguments, unsigned blocks, unsigned threads);
  size_t buffers, parameters;
};

using Module = std::map<std::string, Function>;

size_t countOf(const std::string &text, const std::string &part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

/// Adds a function for each kernel that runs a grid of it on an array of arguments.
std::string withLaunchers(const std::string &source, Module &module) {
  // The CPU would let a misaligned access pass.
  std::string all = source;
  all.insert(std::min(source.find("\nKERNEL("), source.size()),
             "\n#undef WIDE\n#define WIDE(type, first) (*(type *)mock::aligned(&first, sizeof(type)))");
  for (size_t start = source.find("\nKERNEL("); start != std::string::npos;
       start = source.find("\nKERNEL(", start + 1)) {
    const std::string text = source.substr(start + 1, source.find("\n}\n", start) - start),
                      head = text.substr(0, text.find('\n'));
    const size_t nameStart = head.find(' ') + 1;
    const std::string name = head.substr(nameStart, head.find('(', nameStart) - nameStart);
    const Function &function = module[name] = {nullptr, countOf(head, "BUFFER("), countOf(head, ",") + 1};
    all += "extern \"C\" void run_" + name +
           "(void **all, unsigned blocks, unsigned threads) { mock::runGrid([](void **a) { " + name + "(";
    for (size_t i = 0; i < function.parameters; ++i)
      all +=
          std::string(i ? ", " : "") + (i < function.buffers ? "(char *)" : "(i64)") + "a[" + std::to_string(i) + "]";
    all += "); }, all, blocks, threads, " + std::to_string(countOf(text, "BARRIER") + countOf(text, "SHUFFLE") != 0) +
           "); }\n";
  }
  return all;
}

void *compile(const std::string &source) {
  std::string folder = std::filesystem::temp_directory_path() / "mock-cuda-XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, "cannot make a folder");
  std::ofstream(folder + "/kernels.cpp") << source;
  const std::string command = "cd '" + folder +
                              "' && '" COMPILER "' " FLAGS " -shared -fuse-ld=lld -include-pch '" LANGUAGE
                              "' kernels.cpp -o kernels.so";
  require(std::system(command.c_str()) == 0, "the kernels do not compile"); // NOLINT(bugprone-command-processor)
  void *library = dlopen((folder + "/kernels.so").c_str(), RTLD_NOW);
  std::filesystem::remove_all(folder);
  require(library != nullptr, "the kernels do not load");
  return library;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.
extern "C" {

int nvrtcCreateProgram(const char **program, const char *source, const char *, int, const char *const *,
                       const char *const *) {
  *program = source;
  return 0;
}

int nvrtcVersion(int *major, int *minor) {
  *major = static_cast<int>(mock::setting("NVRTC", 13));
  return *minor = 0;
}

int nvrtcDestroyProgram(const char **) { return 0; }
int nvrtcCompileProgram(const char *, int, const char *const *) { return 0; }

int nvrtcGetPTXSize(const char *program, size_t *size) {
  *size = std::strlen(program) + 1;
  return 0;
}

int nvrtcGetPTX(const char *program, char *text) {
  return std::memcpy(text, program, std::strlen(program) + 1) == nullptr;
}
int nvrtcGetProgramLogSize(const char *, size_t *size) { return nvrtcGetPTXSize("", size); }
int nvrtcGetProgramLog(const char *, char *text) { return nvrtcGetPTX("", text); }
int nvrtcGetCUBINSize(const char *program, size_t *size) { return nvrtcGetPTXSize(program, size); }
int nvrtcGetCUBIN(const char *program, char *text) { return nvrtcGetPTX(program, text); }

int cuModuleLoadData(Module **module, const char *source) {
  if (const long long status = mock::setting("LOAD_STATUS", 0))
    return static_cast<int>(status);
  *module = new Module;
  const std::string whole = withLaunchers(source, **module);
  if (mock::setting("IDLE", 0))
    return 0;
  void *library = compile(whole);
  for (auto &[name, function] : **module)
    function.run = reinterpret_cast<decltype(Function::run)>(dlsym(library, ("run_" + name).c_str()));
  return 0;
}

int cuModuleUnload(Module *module) {
  delete module;
  return 0;
}

int cuModuleGetFunction(const Function **function, Module *module, const char *name) {
  *function = &module->at(name);
  return 0;
}

int cuLaunchKernel(const Function *function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned, void *stream, void ***parameters, void **) {
  require(blocks > 0, "a grid cannot be empty");
  std::vector<void *> arguments(function->parameters);
  for (size_t i = 0; i < arguments.size(); ++i)
    arguments[i] = *parameters[i];
  return mock::enqueue(stream, [=] {
    std::vector<void *> reached = arguments;
    for (size_t i = 0; i < function->buffers; ++i)
      reached[i] = mock::reach(arguments[i]);
    function->run(reached.data(), blocks, threads);
  });
}
}
// NOLINTEND(readability-identifier-naming)
