"""From outputs to figures, and from figures and limits to a verdict."""
