"""Java's archive of classes may cost time, but never a run."""

import os
import shlex
from pathlib import Path

import pytest

from watcherd.config.sections.runtimes import RuntimeConfig
from watcherd.runs.spark.class_archive import class_archive


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    return tmp_path / "a cache" / "watcherd" / "classes"


def submit(has_sql=False, **runtime):
    return class_archive(RuntimeConfig(**runtime), has_sql=has_sql)


def option(archive):
    words = shlex.split(archive.environment.get("SPARK_SUBMIT_OPTS", "none="))
    return words[-1].removeprefix("-XX:").split("=", 1)


def write(archive, exit_code=0):
    name, path = option(archive)
    assert name == "ArchiveClassesAtExit"
    Path(path).write_bytes(b"classes")
    archive.finish(exit_code)


def test_the_second_run_writes_it_alone_and_later_ones_read_it(folder):
    first, second, beside = submit(), submit(), submit()
    assert first.environment == beside.environment == {}
    write(second)
    name, path = option(submit())
    assert (name, Path(path).read_bytes()) == ("SharedArchiveFile", b"classes")
    assert folder.stat().st_mode & 0o777 == 0o700
    assert submit(has_sql=True).environment == submit(driver_memory="2g").environment == {}


@pytest.mark.parametrize("exit_code", [1, -9, None])
def test_what_a_failed_run_wrote_is_not_used(exit_code):
    submit()
    write(submit(), exit_code)
    assert submit().is_writer


@pytest.mark.parametrize("exit_code", [0, 1])
def test_where_java_wrote_none_it_is_tried_again_only_after_a_month(folder, exit_code):
    submit()
    submit().finish(exit_code)
    assert submit().environment == {}
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    assert [submit().is_writer for _ in range(2)] == [False, True]


def test_a_folder_that_others_can_write_is_not_used(folder):
    submit()
    write(submit())
    folder.chmod(0o777)
    assert submit().environment == {}


def test_a_cache_that_cannot_be_made_is_done_without(folder):
    folder.parents[1].write_text("a file")
    assert [submit().environment for _ in range(2)] == [{}, {}]


def test_a_users_own_java_options_are_left_alone():
    conf = {"spark.driver.extraJavaOptions": "-Xshare:off"}
    assert [submit(conf=conf).environment for _ in range(2)] == [{}, {}]
