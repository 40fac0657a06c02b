"""A stand-in for TIDL. Its interfaces and failures are TI's; its arithmetic is not."""
