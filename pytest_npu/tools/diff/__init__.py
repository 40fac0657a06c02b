"""`diff`: compares two sets of layer dumps."""
