"""Queries, loads, erases and backs up what is stored."""
