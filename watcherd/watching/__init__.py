"""Polls watchers' folders, and decides what has arrived, which days are whole and what fires."""
