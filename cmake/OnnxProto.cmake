# ONNX's schema as C++, which the importer reads and the engines' encoder writes.
find_program(PLIANT_PROTOC protoc REQUIRED)
find_library(PLIANT_PROTOBUF_LIBRARY protobuf-lite REQUIRED)
find_library(PLIANT_PROTOBUF_ARCHIVE libprotobuf-lite.a REQUIRED)

# The `onnx` Python package carries a newer schema than the system's libonnx.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('onnx').submodule_search_locations[0])"
  OUTPUT_VARIABLE onnx_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
add_custom_command(
  OUTPUT onnx-ml.pb.cc onnx-ml.pb.h
  COMMAND ${PLIANT_PROTOC} --proto_path=${onnx_folder} --cpp_out=lite:${CMAKE_CURRENT_BINARY_DIR} onnx-ml.proto
  DEPENDS ${onnx_folder}/onnx-ml.proto
  VERBATIM)
add_library(PliantOnnxProto STATIC ${CMAKE_CURRENT_BINARY_DIR}/onnx-ml.pb.cc)
target_compile_options(PliantOnnxProto PRIVATE -O1 -g0 -w)
target_link_libraries(PliantOnnxProto PUBLIC
  $<IF:${PLIANT_IS_STANDALONE},${PLIANT_PROTOBUF_ARCHIVE},${PLIANT_PROTOBUF_LIBRARY}>)
