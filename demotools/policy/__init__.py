"""Policies: their networks, their files and their ONNX form."""
