"""Compiles a report into one SQL query over an app's tables, and runs it in DuckDB.

Each rule of Adobe's is written once, as a piece of DuckDB's SQL. From the bottom up:

- `engines` quotes users' text, and renders a query for each engine.
- `scans` assembles a query from named steps.
- `dimensions` and `metrics` define what can be asked for, and `names` looks those up.
- `allowing` narrows those names for the role `read`.
- `segments` and `sequences` turn a segment into a condition on a hit.
- `figures` sums rows by their items, and `attribution` first moves them to their touches.
- `compiling` puts those together, and `reporter` opens the tables and runs the result.
- `panels` runs the few reports that give the console a table, its total and its trend.
"""
