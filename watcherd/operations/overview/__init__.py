"""Sums up how things stand, for `status` and the console."""
