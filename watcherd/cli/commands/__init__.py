"""Holds watcherctl's commands. Each only parses its arguments and prints its answer."""
