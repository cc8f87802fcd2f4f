"""Describes the Data Feed format in pure functions, with no I/O and no clock."""
