"""The software that builds for a target. Each is found through an entry point."""
