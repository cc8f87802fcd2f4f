"""The event process: one row for each hit that Adobe counts."""
