"""Changes between runs: baselines, the merge gate and differences of results."""
