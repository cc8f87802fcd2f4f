"""Implements the command lines of the watcherd and watcherctl programs."""
