"""`repro`: the smallest part of a model that still fails, as a folder to send to a vendor."""
