"""How two executions of a model differ: outputs, quantized values and layers."""
