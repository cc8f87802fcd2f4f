"""What the processes that build tables share: their sources, users' columns and output."""
