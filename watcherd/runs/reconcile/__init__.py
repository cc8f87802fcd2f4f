"""Compares each store with the state, and queues the work that mends a difference."""
