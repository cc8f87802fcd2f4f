"""Java refuses to start with two collectors, so ours never meets one that the user chose."""

import subprocess

import pytest

from watcherd.config.sections.runtimes import RuntimeConfig
from watcherd.runs.spark.command import find_java, java_options, properties_of

DRIVER, EXECUTOR = (f"spark.{who}.defaultJavaOptions" for who in ("driver", "executor"))


def tuned(has_sql=False, **runtime):
    return set(
        java_options(RuntimeConfig(master="spark://127.0.0.1:1", **runtime), has_sql=has_sql)
    )


def test_executors_keep_the_optimising_compiler_for_spark_sql():
    assert (tuned(), tuned(has_sql=True)) == ({DRIVER, EXECUTOR}, {DRIVER})


@pytest.mark.parametrize(("who", "expected"), [("driver", set()), ("executor", {DRIVER})])
def test_options_of_the_users_own_replace_ours(who, expected):
    assert tuned(conf={f"spark.{who}.extraJavaOptions": "-XX:+UseG1GC"}) == expected


def test_a_clusters_own_defaults_stay(monkeypatch, tmp_path):
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert tuned() == set()


@pytest.mark.parametrize("name", ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"])
def test_java_starts_when_the_environment_names_a_collector(monkeypatch, name):
    monkeypatch.setenv(name, "-Xss2m -XX:+UseG1GC")
    options = java_options(RuntimeConfig(), has_sql=False)[DRIVER].split()
    started = subprocess.run([find_java(), *options, "-version"], capture_output=True, check=False)
    assert started.returncode == 0, started.stdout


def test_a_users_script_gets_none():
    assert not {DRIVER, EXECUTOR} & properties_of(RuntimeConfig()).keys()
