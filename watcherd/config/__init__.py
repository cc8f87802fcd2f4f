"""Reads and checks the config file, which has one model for each section."""
