"""Holds Adobe's rules for hits, and reads a store's deliveries and its list of erasures."""
