"""Tensors that other tools have written to disk."""
