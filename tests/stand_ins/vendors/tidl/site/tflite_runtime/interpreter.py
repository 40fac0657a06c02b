"""The two names that TI's example uses. [TOOLS examples/osrt_python/tfl/tflrt_delegate.py]"""

from tidl_stand_in.delegate import Interpreter, load_delegate

__all__ = ["Interpreter", "load_delegate"]
