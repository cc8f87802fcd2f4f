"""Holds one model for each section of the config file."""
