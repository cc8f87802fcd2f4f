"""Reads the config file, and edits it without losing its comments."""
