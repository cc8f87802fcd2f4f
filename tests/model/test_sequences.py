"""Random sequences of what happens to an installation, each checked against a plain model.

A sequence follows from its seed. To play one again:

    scripts/crash-test -k 'test_a_sequence_keeps_every_promise[42]'
"""

import shutil
from contextlib import closing
from unittest import mock

import pytest

from tests.crashes.figures import IS_FULL
from tests.crashes.stand_in import StandIn
from tests.model.checks import BrokenPromise
from tests.model.steps import MISHAPS, ORDINARY, SETTINGS, SQL_SETTINGS, STEPS, Player
from tests.support.in_process import in_process

LENGTH = 10  # besides the first delivery, and whatever a step needs done first
FEW = range(9)


def own_steps(seed, settings):
    """Seeds take every kind of step and every setting in turn, so that a few cover them all."""

    def in_turn(names, count):
        return [list(names)[(seed * count + n) % len(names)] for n in range(count)]

    named = [(name,) for name in (*in_turn(ORDINARY, 2), *in_turn(MISHAPS, 1))]
    return [*named, ("deploy", *in_turn(settings, 2))]


def play(folder, seed, spark=None, steps=STEPS):
    own = [one for one in own_steps(seed, SQL_SETTINGS if spark else SETTINGS) if one[0] in steps]
    player = Player(folder, seed, hourly=seed % 10 == 5, has_sql=bool(spark))
    try:
        with closing(player.site), in_process(spark or StandIn()):
            player.play(LENGTH, steps, own)
    except BaseException as error:  # also pytest's timeout
        error.add_note("\n".join([f"Seed {seed}, in {folder}:", *player.story]))
        raise
    for name, *settings in own:
        assert player.played[name]
        assert all(player.played[f"change of {setting}"] for setting in settings)
    assert player.check.days_compared > 1
    shutil.rmtree(folder)
    return player


def record(player, record_property):
    record_property("model sequences", 1)
    record_property("model steps", sum(player.played[name] for name in STEPS))
    record_property("model steps that were mishaps", sum(player.played[name] for name in MISHAPS))
    record_property("model runs cancelled", player.played["cancelled run"])
    record_property("model recoveries of a stopped app", player.played["recovery"])
    record_property("model comparisons of a ready day", player.check.days_compared)


@pytest.mark.parametrize("seed", range(300) if IS_FULL else FEW)
def test_a_sequence_keeps_every_promise(tmp_path, seed, record_property):
    record(play(tmp_path / "site", seed), record_property)


@pytest.mark.parametrize("seed", range(1000, 1010 if IS_FULL else 1001))
def test_so_does_one_with_mappings_and_filters(tmp_path, seed, spark, record_property):
    record(play(tmp_path / "site", seed, spark), record_property)


def test_the_few_seeds_have_every_kind_of_step_and_setting():
    named = {word for seed in FEW for step in own_steps(seed, SETTINGS) for word in step}
    assert named == {*STEPS, *SETTINGS}


def test_the_model_fails_without_the_reconciliation(tmp_path):
    """The same seeds pass with it, above."""
    with (
        mock.patch(
            "watcherd.runs.reconcile.reconciling.reconcile", mock.AsyncMock(return_value=None)
        ),
        pytest.raises(BrokenPromise),
    ):
        for seed in FEW:
            play(tmp_path / str(seed), seed)
