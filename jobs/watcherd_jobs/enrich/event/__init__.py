"""Builds tb_event, which has one row for each hit that Adobe counts."""
