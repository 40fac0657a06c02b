"""TFLite models: run by LiteRT, imported into ONNX, and written."""
