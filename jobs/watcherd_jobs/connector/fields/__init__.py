"""Fills and checks XDM's fields, a column at a time."""
