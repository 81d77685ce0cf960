"""Exports a model as C, ONNX or JSON."""
