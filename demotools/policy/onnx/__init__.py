"""Unity's ONNX models: building, checking and running them."""
