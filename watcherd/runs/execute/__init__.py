"""Takes a claimed run through a submit, and records how it ended."""
