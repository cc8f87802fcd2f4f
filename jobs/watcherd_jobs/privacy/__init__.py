"""Erases visitors, drops and hashes columns, and applies retention."""
