"""Writes the notices that people are sent, and sends them through an outbox."""
