"""Decides who may see and do what, and records who did."""
