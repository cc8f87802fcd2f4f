"""Connects to the places where feeds arrive and tables are kept."""
