"""Runs watcherd as a long-running daemon, or once with `--once`."""
