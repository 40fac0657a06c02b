"""TFLite models: run by LiteRT, and imported into ONNX by way of its schema."""
