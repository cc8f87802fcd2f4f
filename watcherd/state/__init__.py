"""Keeps every delivery, verdict, run and unsent message in a SQLite database."""
