"""Writes a config from a folder of deliveries, for `watcherctl init`."""
