"""The control plane's half of each process: what its step is given, and what its result means."""
