# Comes before project(). Picks clang 22, and names every Debian package that the build needs and this machine lacks.
set(PLIANT_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM, MLIR and LLD 22 are installed")

# Each is a package, and a file that shows it to be there.
set(needs libflatbuffers-dev flatbuffers/flatbuffers.h flatbuffers-compiler flatc libxxhash-dev xxhash.h
  opencl-c-headers CL/cl.h python3-dev ${Python_INCLUDE_DIR}/Python.h)
if(PLIANT_BUILD_COMPILER)
  list(APPEND needs clang-22 ${PLIANT_LLVM_ROOT}/bin/clang++ lld-22 ${PLIANT_LLVM_ROOT}/bin/ld.lld
    llvm-22-dev ${PLIANT_LLVM_ROOT}/lib/libLLVMCore.a libmlir-22-dev ${PLIANT_LLVM_ROOT}/lib/libMLIRIR.a
    mlir-22-tools ${PLIANT_LLVM_ROOT}/bin/mlir-tblgen liblld-22-dev ${PLIANT_LLVM_ROOT}/lib/liblldELF.a
    libcli11-dev CLI/CLI.hpp libprotobuf-dev google/protobuf/message_lite.h protobuf-compiler protoc
    libssl-dev openssl/sha.h libzip-dev zip.h libzstd-dev zstd.h zlib1g-dev zlib.h)
endif()
set(missing "")
while(needs)
  list(POP_FRONT needs package file)
  unset(found)
  find_file(found ${file} PATHS /usr/include /usr/local/include ENV CPATH NO_CACHE)
  if(NOT found AND NOT EXISTS ${file})
    string(APPEND missing " ${package}")
  endif()
endwhile()
if(missing)
  message(FATAL_ERROR "Building Pliant needs packages that are missing. On Debian 12:\n  apt-get install${missing}\n")
endif()

if(NOT CMAKE_CXX_COMPILER AND EXISTS ${PLIANT_LLVM_ROOT}/bin/clang++)
  set(CMAKE_C_COMPILER ${PLIANT_LLVM_ROOT}/bin/clang)
  set(CMAKE_CXX_COMPILER ${PLIANT_LLVM_ROOT}/bin/clang++)
endif()
