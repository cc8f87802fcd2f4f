"""Starts Spark, and runs Python functions in its tasks."""
