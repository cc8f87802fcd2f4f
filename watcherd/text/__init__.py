"""Holds the text helpers that both planes use: phrases for messages, and a CSV reader."""
