pliant_mlir_library(PliantHost LINK PliantRewrite PliantConfig PliantCodegen PliantCText PliantFormat)

# Both native host targets call the functions of one C header: emitc includes it, and llvm links it in as IR.
find_program(PLIANT_CLANG clang PATHS ${PLIANT_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)
set(header ${PROJECT_SOURCE_DIR}/runtime/format/pliant_host.h)
add_custom_command(
  OUTPUT pliant_host.ll
  COMMAND ${PLIANT_CLANG} --target=x86_64-unknown-linux-gnu -std=c11 -O1 -fPIC -ffreestanding -fno-stack-protector
          -fno-ident -DPLIANT_HOST_FUNCTION= -S -emit-llvm -x c ${header} -o pliant_host.ll
  DEPENDS ${header}
  VERBATIM)
pliant_embed(PliantHost ${header} ${CMAKE_CURRENT_BINARY_DIR}/pliant_host.ll)
