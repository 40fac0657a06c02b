"""A stand-in for TI's onnxruntime_tidl wheel: the stock package, with two more providers."""

import importlib
import sys
from pathlib import Path

from tidl_stand_in import providers

_site = Path(__file__).parents[1]
sys.path[:] = [entry for entry in sys.path if Path(entry) != _site]
del sys.modules["onnxruntime"]
providers.add_to(importlib.import_module("onnxruntime"))
