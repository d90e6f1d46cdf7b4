#pragma once

#include <string>

namespace pliant {

struct CudaCode {
  std::string cubin; ///< For the one architecture.
  std::string ptx;   ///< For the driver to compile on a newer one.
};

/// Compiles with NVRTC, which needs no GPU, for an architecture such as "sm_90". Throws a CompileError if the library
/// is missing, or does not know the architecture.
CudaCode compileCuda(const std::string &source, const std::string &architecture);

} // namespace pliant
