"""Compiles a report into one SQL query over some apps' tables, and runs it in DuckDB.

Each rule of Adobe's is written once, as a piece of DuckDB's SQL. From the bottom up:

- `engines` quotes users' text, and renders a query for each engine.
- `scans` assembles a query from named steps.
- `dimensions` and `metrics` define what can be asked for.
- `columns` describes an app's tables, `probes` looks into their rows, and `names` uses both to
  look up what a user names. `allowing` narrows those names for the role `read`.
- `segments` and `sequences` turn a segment into a condition on a hit.
- `figures` sums rows by their items, and `attribution` first moves them to their touches.
- `money` says which amounts can be added up, and joins the rates that convert the others.
- `measuring` puts those together for one app, and `compiling` adds up the apps and ranks the rows.
- `reporter` opens the tables and runs the result.
- `panels` runs the few reports that give the console a table, its total and its trend.
"""
