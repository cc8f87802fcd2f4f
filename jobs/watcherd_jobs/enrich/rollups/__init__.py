"""The session and visitor processes: one row for each id on each day."""
