"""Shows, checks, edits and deploys apps."""
