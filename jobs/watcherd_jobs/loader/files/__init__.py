"""Reads one delivered file in a task, and writes its rows as Parquet."""
