"""Source models, and the float graph that every toolchain starts from."""
