"""Knows whose a store's tables are and what they hold, and so whether a day is ready."""
