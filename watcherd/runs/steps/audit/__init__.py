"""The control plane's half of the audit: what is due, Adobe's figures, and the verdicts."""
