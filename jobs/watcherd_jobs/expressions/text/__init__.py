"""Reads users' SQL as text: its words, names and functions. It needs no JVM."""
