"""Phrases for messages, and CSV as people save it. Both planes use these."""
