"""Holds the event, product, session and visitor processes."""
