#include "compiler/gpu/Nvrtc.h"

#include "compiler/support/Error.h"
#include "runtime/format/SharedLibrary.h"

#include "llvm/ADT/ScopeExit.h"

#include <array>

namespace pliant {
namespace {

using Program = struct NvrtcProgram *;
constexpr int kInvalidOption = 5;

const format::SharedLibrary &nvrtc() try {
  static const format::SharedLibrary library({"libnvrtc.so.13", "libnvrtc.so.12"});
  return library;
} catch (const format::LibraryError &error) {
  throw CompileError(
      std::string("compiling for CUDA needs NVRTC, from CUDA's toolkit or the package nvidia-cuda-nvrtc: ") +
      error.what());
}

/// `kind` is "CUBIN", "PTX" or "ProgramLog".
std::string fetch(Program program, const std::string &kind) {
  size_t size = 0;
  nvrtc().get<int(Program, size_t *)>("nvrtcGet" + kind + "Size")(program, &size);
  std::string bytes(size, '\0');
  if (nvrtc().get<int(Program, char *)>("nvrtcGet" + kind)(program, bytes.data()) != 0)
    throw InternalError("NVRTC has no " + kind + " to give");
  return bytes;
}

} // namespace

CudaCode compileCuda(const std::string &source, const std::string &architecture) {
  Program program = nullptr;
  using Create = int(Program *, const char *, const char *, int, const char *const *, const char *const *);
  if (nvrtc().get<Create>("nvrtcCreateProgram")(&program, source.c_str(), "pliant.cu", 0, nullptr, nullptr) != 0)
    throw std::bad_alloc();
  auto *destroy = nvrtc().get<int(Program *)>("nvrtcDestroyProgram");
  llvm::scope_exit cleanUp([&] { destroy(&program); });
  // The kernels call fma where they want one.
  std::string target = "--gpu-architecture=" + architecture;
  std::array options{target.c_str(), "--fmad=false", "--std=c++17", "--disable-warnings"};
  int status = nvrtc().get<int(Program, int, const char *const *)>("nvrtcCompileProgram")(program, options.size(),
                                                                                          options.data());
  if (status == kInvalidOption)
    throw CompileError("this NVRTC cannot compile for cuda:" + architecture);
  if (status != 0)
    throw InternalError("NVRTC refused a kernel:\n" + fetch(program, "ProgramLog"));
  return {fetch(program, "CUBIN"), fetch(program, "PTX")};
}

} // namespace pliant
