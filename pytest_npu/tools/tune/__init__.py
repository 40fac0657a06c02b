"""`tune`: searches for quantization options that meet a budget."""
