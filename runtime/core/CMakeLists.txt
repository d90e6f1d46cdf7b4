find_package(Threads REQUIRED)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_library(PliantRuntime STATIC
  Api.cpp Artifact.cpp Cache.cpp CpuCount.cpp Deadline.cpp Executor.cpp ExecutorPool.cpp Host.cpp HostDevices.cpp
  KernelLibrary.cpp LeasedCopy.cpp Lockstep.cpp Memory.cpp Model.cpp NativeCall.cpp Program.cpp Signature.cpp State.cpp
  DevicePages.cpp HalfFloats.cpp ResidentPorts.cpp StateMemory.cpp Team.cpp Tensor.cpp ThreadPool.cpp
  ../device/Commands.cpp ../device/CudaStream.cpp ../device/Queue.cpp ../device/Replays.cpp
  ../device/Cuda.cpp ../device/CudaLibraries.cpp ../device/Device.cpp ../device/Engine.cpp ../device/EngineCall.cpp
  ../device/LibraryCall.cpp ../device/libraries/CublasLt.cpp ../device/libraries/Cudnn.cpp
  ../device/libraries/CudnnGraph.cpp
  ../device/OpenCl.cpp ../device/Pacer.cpp ../device/Residents.cpp ../device/Streams.cpp ../device/Tables.cpp)
target_link_libraries(PliantRuntime PUBLIC PliantFormat PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
pliant_precompile_format(PliantRuntime Host.h) # The provider includes it plainly, for warnings and the linter.

# libpliant: the same code as a shared library, which exports the C API and nothing else.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/libpliant.map)
add_library(PliantShared SHARED $<TARGET_OBJECTS:PliantRuntime>)
target_link_libraries(PliantShared PRIVATE PliantFormat Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(PliantShared PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--no-undefined)
set_target_properties(PliantShared PROPERTIES OUTPUT_NAME pliant SOVERSION 0 LINK_DEPENDS ${exports}
  INSTALL_RPATH $ORIGIN)
