"""Reads, checks and saves the definition of an app, a watcher or a job, for the console."""
