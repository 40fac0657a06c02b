"""From a stage's metrics and limits to its verdict, with confidence intervals."""
