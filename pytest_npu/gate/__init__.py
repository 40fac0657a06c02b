"""One verdict from the results of several machines."""
