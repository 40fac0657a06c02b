"""A stand-in for TI's tflite_runtime wheel."""

__version__ = "2.12.0"  # [TOOLS setup.sh]
