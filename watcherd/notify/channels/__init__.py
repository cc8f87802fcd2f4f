"""Sends notices by email, Slack, PagerDuty and webhook."""
