"""Turns hits into XDM events, and chooses those that go to the profile."""
