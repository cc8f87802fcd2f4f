"""The order of steps, the result file, and errors as users read them."""

import subprocess
import sys
from dataclasses import replace
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name

import pytest

from tests.support.steps import App
from watcherd.contract.processes import PROCESSES, upstream_of
from watcherd.contract.result import MaintenanceFigures, Result
from watcherd_jobs import main, steps
from watcherd_jobs.errors import JobError, describe
from watcherd_jobs.spark.tasks import run_tasks


def saved_result(spec):
    return Result.model_validate_json(Path(spec.result.uri.removeprefix("file://")).read_bytes())


@pytest.fixture
def processes(monkeypatch):
    """Puts functions in the place of processes."""

    def use(**functions):
        monkeypatch.setattr(steps, "resolve_name", functions.get)
        for name in functions:
            monkeypatch.setitem(PROCESSES, name, replace(PROCESSES[name], entry=name))

    return use


def succeed(*_):
    return MaintenanceFigures()


def fail(*_):
    raise JobError("Column x is unknown.")


def test_a_failed_step_skips_only_its_dependants(app, processes):
    processes(loader=fail, event=succeed, product=fail, session=succeed, maintain=succeed)
    results = app.attempt((), ("loader", "session", "maintain"))
    assert {name: step.status for name, step in results.items()} == {
        "loader": "failed",
        "maintain": "succeeded",
    }
    assert (results["loader"].error, results["loader"].retryable) == ("Column x is unknown.", False)
    assert app.attempt((), ("event", "product", "session"))["session"].status == "succeeded"


def test_the_result_follows_the_steps(app, processes, monkeypatch):
    seen = []

    def watch(spark, lake, spec, progress, *_):
        progress(0.25)
        seen.append(saved_result(spec))
        monkeypatch.setattr(steps, "_PROGRESS_INTERVAL", 0)
        progress(0.5)
        seen.append(saved_result(spec))
        return MaintenanceFigures()

    monkeypatch.setattr(steps, "_PROGRESS_INTERVAL", 3600)
    processes(loader=succeed, event=watch)
    app.attempt((), ("loader", "event"))

    assert [step.status for step in seen[0].steps] == ["succeeded", "running"]
    assert [(result.finished, result.steps[1].progress) for result in seen] == [
        (False, 0),
        (False, 0.5),
    ]
    assert saved_result(app.spec()).finished


@pytest.mark.parametrize(
    ("error", "text", "retryable"),
    [
        (JobError("Bad join.\n  key 7: twice"), "Bad join.\n  key 7: twice", False),
        (JobError("Bad join.\n\nFix it."), "Bad join.\n\nFix it.", False),
        (OSError("Disk full"), "OSError: Disk full. The log has the trace.", True),
        (KeyError("x"), "KeyError: 'x'. The log has the trace.", False),
    ],
)
def test_an_error_in_a_task_reads_as_on_the_driver(spark, error, text, retryable):
    def throw(_):
        raise error

    with pytest.raises(Exception) as in_rdd:
        run_tasks(spark, throw, [1], size=int)
    with pytest.raises(Exception) as in_sql:
        spark.range(1, numPartitions=1).mapInArrow(
            lambda rows: map(throw, rows), "id long"
        ).collect()
    assert {describe(e)[:2] for e in (error, in_rdd.value, in_sql.value)} == {(text, retryable)}


def test_tasks_give_their_results_in_the_items_order(spark):
    sizes = [1, 90 << 20, 5, 40 << 20, 0]
    assert run_tasks(spark, str, sizes, size=int) == list(map(str, sizes))


@pytest.mark.parametrize(("step", "exit_code"), [("maintain", 0), ("unknown", 1)])
def test_the_script_exits_1_when_a_step_fails(tmp_path, step, exit_code):
    spec = App(None, tmp_path / "lake").spec((), (step,))
    (tmp_path / "spec.json").write_text(spec.model_dump_json())
    script = subprocess.run(
        [sys.executable, main.__file__, tmp_path / "spec.json"], capture_output=True, text=True
    )
    assert script.returncode == exit_code
    assert f"{step}: started" in script.stderr
    assert saved_result(spec).finished


@pytest.mark.parametrize("name", [name for name, process in PROCESSES.items() if process.entry])
def test_every_process_is_called_in_the_same_way(name):
    run = resolve_name(PROCESSES[name].entry)
    assert list(signature(run).parameters) == ["spark", "lake", "spec", "progress", "step"]


def test_every_process_comes_after_those_that_it_waits_for():
    order = list(PROCESSES)
    for position, name in enumerate(order):
        assert set(upstream_of(name)) <= set(order[:position])
