"""The faults that benchmarks/planted_faults.py plants, and the stand-ins that carry them."""
