"""Writes the notice for each thing that can happen, and opens or ends its incident."""
