"""Finds the layer that causes a loss of accuracy, among those that only inherit it."""
