"""Measures watcherd's speed and memory. docs/performance.md has the figures and the method.

`python -m benchmarks` runs what `goals.py` asks for, and `summary.py` and `chart.py` show it.

- `contenders.py` lists all that is run: the programs in `peers/`, watcherd's runs in `builds.py`,
  and the measures in `queries.py`, `reports.py`, `shuffle.py`, `daemon.py` and `footprint.py`.
- `feed.py`, `sites.py`, `cluster.py`, `year.py` and `history.py` set up what those run on.
- `measuring.py` times a command, and `totals.py` checks its tables against the generator's totals.
- `console.py`, `listing.py` and `volume.py` are programs of their own, for other pages' figures.
"""
