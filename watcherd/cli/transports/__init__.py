"""Carries a command's request to an endpoint of `web/api/`, in this process or over HTTP.

A command asks for a typed reply and prints it, so it reads the same with `--url` as without.
"""
