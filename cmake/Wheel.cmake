# What a wheel holds besides its Python sources. NVIDIA's own wheels and the engine plug-ins are found beside it.
set(beside cu13 cublas cuda_nvrtc cudnn)
list(TRANSFORM beside REPLACE ".+" "$ORIGIN/../nvidia/\\0/lib")
list(APPEND beside "$ORIGIN/lib")
set_target_properties(PliantPython PROPERTIES INSTALL_RPATH "${beside}")
install(TARGETS PliantPython LIBRARY DESTINATION pliant COMPONENT wheel)
add_custom_target(wheel DEPENDS PliantPython)

foreach(engine pliant_engine_onnxruntime pliant_engine_tensorrt)
  if(TARGET ${engine})
    install(TARGETS ${engine} LIBRARY DESTINATION pliant/lib COMPONENT wheel)
    add_dependencies(wheel ${engine})
  endif()
endforeach()

if(PLIANT_BUILD_COMPILER)
  target_compile_definitions(PliantTask PRIVATE PLIANT_STATIC_MLIR)
  # Debian's LLD calls on Polly to optimise bitcode, and Pliant gives it only machine code.
  target_link_options(pliant PRIVATE LINKER:--gc-sections LINKER:--defsym=_Z18getPollyPluginInfov=0)
  list(TRANSFORM beside REPLACE "ORIGIN" "ORIGIN/..")
  set_target_properties(pliant PROPERTIES INSTALL_RPATH "${beside}")
  install(TARGETS pliant RUNTIME DESTINATION pliant/bin COMPONENT wheel)
  add_dependencies(wheel pliant)
endif()
