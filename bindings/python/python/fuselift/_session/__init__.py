"""Whole ONNX models, behind the interface of the package `onnxruntime`."""
