"""Starts spark-submit and the data plane's tools, and gets their input to them."""
