"""A stand-in for TIDL. Its interfaces and failures follow TI's sources; its arithmetic does not.

A comment in brackets names the source of a behaviour. All are under github.com/TexasInstruments,
except the log.

SDK     ProcessorSDK at 9e54027b (TIDL 11.2.4), in c7x-mma-tidl/
IMP     the same, in c7x-mma-tidl/ti_dl/utils/tidlModelImport/
ORT     onnxruntime, branches tidl-1.7, tidl-1.14 and tidl-1.15
TOOLS   edgeai-tidl-tools, tags 08_06_00_05 to 11_00_06_00, and single files of 11.2
RUNNER  edgeai-tidlrunner at fe6ffe1
LOG     a log of TIDL 9.0, in kumardesappan/colab-notebooks, tidlrt_tensor_debug.ipynb
"""
