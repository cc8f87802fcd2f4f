"""Puts runs on the queue, and takes the next one off it."""
