"""watcherctl with a copy of the config, on a machine where no daemon runs."""

import pytest

UNUSED = "No daemon has used this state"


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("pause shop", 1),
        ("resume shop", 1),
        ("reset shop --yes", 1),
        ("skip shop 2026-03-02 --reason lost", 1),
        ("accept shop 2026-03-02", 1),
        ("retry 1", 1),
        ("cancel 1", 1),
        ("logs", 1),
        *((command, 0) for command in ("status", "list", "days shop", "runs", "dataflows")),
    ],
)
def test_it_says_so_and_makes_no_state(site, command, code):
    reply = site.ctl(*command.split())
    assert (reply.code, UNUSED in reply.err) == (code, True)
    assert not (site.folder / "state").exists()


def test_a_state_that_only_a_command_made_is_still_unused(site):
    assert UNUSED in site.ctl("console").err
    reply = site.ctl("pause", "shop")
    assert (reply.code, reply.out, "active: false" in reply.err) == (1, "", True)
    assert site.json("list")[0]["state"] == "active"


def test_a_stopped_daemons_watcher_can_be_paused(site):
    assert site.once()
    reply = site.ctl("pause", "shop")
    assert (reply.code, reply.out, reply.err) == (0, "shop is paused.\n", "")
