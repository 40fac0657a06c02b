"""Integer programs: the quantizer that writes them, and the two executors that run them."""
