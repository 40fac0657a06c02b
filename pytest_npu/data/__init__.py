"""Samples and labels, read lazily from the files that users have."""
