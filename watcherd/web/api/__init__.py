"""Defines the JSON API, which the console's buttons and watcherctl's commands call too.

A local command calls these functions in its own process, so nothing here may import the server.
`api_routes.py` serves them.
"""
