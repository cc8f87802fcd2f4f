"""Serves the daemon's HTTP side: the open endpoints, the console and its JSON API."""
