"""Figures that a team has accepted, and what has changed since."""
