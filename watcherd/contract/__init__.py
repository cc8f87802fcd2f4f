"""Defines all that crosses between the control plane and the data plane."""
