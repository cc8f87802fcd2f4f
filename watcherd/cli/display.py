"""Helps commands show long work and long lists: draws a progress bar, and folds similar rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from rich.console import Console


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Shows a progress bar on stderr, if that is a terminal.

    It yields a function that takes what is going on, and the share that is done.
    """
    from rich import progress

    stderr = Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=stderr,
        transient=True,
        disable=not stderr.is_terminal,
        speed_estimate_period=3600,
    ) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda text, done: bar.update(task, description=text, completed=done)


_NUMBER = re.compile(r"\d+")
_SHORTEST_RUN = 5


def folded(rows: Sequence[Sequence[str]]) -> Iterator[Sequence[str]]:
    """Shortens each long run of rows that differ only in their numbers to its first and last."""
    for _, group in groupby(rows, key=lambda row: [_NUMBER.sub("#", cell) for cell in row]):
        run = list(group)
        if len(run) < _SHORTEST_RUN:
            yield from run
        else:
            yield from (run[0], [f"... {len(run) - 2} more (--all)"], run[-1])
