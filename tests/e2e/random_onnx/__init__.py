"""Random ONNX graphs, held against ONNX Runtime: `python -m random_onnx --count 20000`, in tests/e2e."""
