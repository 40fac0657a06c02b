"""Runs a cell stage by stage: measured once in child processes, judged every time."""
