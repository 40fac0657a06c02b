"""Reports, all drawn from the results record."""
