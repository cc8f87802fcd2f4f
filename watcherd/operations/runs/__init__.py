"""Lists, starts, retries and waits for runs."""
