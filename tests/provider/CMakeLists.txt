# The provider needs no headers of ONNX Runtime's. Where they are found, its own declarations are held against them.
find_path(PLIANT_ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session
  DOC "The folder of the headers of ONNX Runtime 1.24 or later")
if(PLIANT_ONNXRUNTIME_HEADERS)
  add_library(check-provider OBJECT CheckAbi.cpp ../../examples/provider/encode_tokens.c)
  target_include_directories(check-provider SYSTEM PRIVATE ${PLIANT_ONNXRUNTIME_HEADERS})
endif()
