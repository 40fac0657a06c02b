"""`init`: writes a first case for a model and its data."""
