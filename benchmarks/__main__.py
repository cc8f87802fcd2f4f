"""Times watcherd and its peers side by side, checks their totals, and judges the goals."""

import argparse
import json
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from benchmarks.contenders import CONTENDERS
from benchmarks.feed import WORK
from benchmarks.goals import GOALS
from benchmarks.measuring import FailedError, Figures, describe_machine
from benchmarks.summary import Runs, summary

ENVIRONMENT = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "PYSPARK_DRIVER_PYTHON": sys.executable,
    "AWS_EC2_METADATA_DISABLED": "true",
    "PYTHONDONTWRITEBYTECODE": "",
    "XDG_CACHE_HOME": str(WORK / "cache"),
}
_WITH_SPARK_SQL = {"expressions", "expressions10", "rebuild10"}


def run(name: str, hits: int) -> Figures:
    contender = CONTENDERS[name]
    folder = WORK / "runs" / (contender.follows or name)
    if not contender.follows:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    return contender.run(hits, folder)


def contenders_of(measures: Iterable[str]) -> list[str]:
    """Lists the contenders that the measures need, and those that they follow, in running order."""
    named = {name for one in measures for goal in GOALS[one] for name, _ in goal.terms}
    followed = {CONTENDERS[name].follows for name in named}
    return [name for name in CONTENDERS if name in named | followed]


def warm_up(names: Iterable[str]) -> None:
    """Makes untimed runs, so that Python's bytecode and Java's archives of classes exist."""
    kinds = ["tables", "expressions"] if _WITH_SPARK_SQL.intersection(names) else ["tables"]
    for kind in kinds * 2:
        run(kind, 1000)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"by default all: {', '.join(GOALS)}")
    parser.add_argument("--hits", type=int, default=200_000, help="the usual size")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--slow-repeats", type=int, default=1, help="for the large and slow")
    parser.add_argument("--no-warm-up", action="store_true")
    parser.add_argument("--figures", type=Path, default=WORK / "figures.json")
    parser.add_argument("--keep", action="store_true", help="keep other contenders' figures")
    options = parser.parse_args()
    if unknown := set(options.measures) - GOALS.keys():
        parser.error(f"there is no measure {min(unknown)}")
    return options


def main() -> int:
    options = _options()
    os.environ.update(ENVIRONMENT)
    names = contenders_of(options.measures or GOALS)
    repeats = {
        name: options.slow_repeats if CONTENDERS[name].is_slow else options.repeats
        for name in names
    }
    print(f"{options.hits:,} hits; {describe_machine()}", flush=True)
    if not options.no_warm_up:
        warm_up(names)

    kept = json.loads(options.figures.read_text()) if options.keep else {}
    runs: Runs = defaultdict(list, {name: own for name, own in kept.items() if name not in names})
    failed = set()
    # Contenders take turns, so that a busy spell on the machine does not fall on one alone.
    for turn in range(max(repeats.values())):
        for name in (name for name in names if turn < repeats[name]):
            if CONTENDERS[name].follows in failed:
                continue
            try:
                figures = run(name, options.hits)
            except FailedError as error:
                print(f"{name} FAILED: {error} See {WORK / 'runs'}.", flush=True)
                failed.add(name)
                continue
            runs[name].append({figure: round(value, 4) for figure, value in figures.items()})
            options.figures.write_text(json.dumps(runs, indent=1) + "\n")
            print(name, *(f"{key}={value:.3g}" for key, value in figures.items()), flush=True)
    print(summary(runs))
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
