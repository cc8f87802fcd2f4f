"""Simulates a shop whose feed has known totals, for the demo, tests and benchmarks."""
