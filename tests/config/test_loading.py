from datetime import timedelta

import pytest

from watcherd.config.file.loading import load_config
from watcherd.errors import ConfigError

CLEAN = """\
connections:
  drop: {type: local, root: feeds}
stores:
  lake: {location: lake}
watchers:
  shop:
    connection: drop
    report_suite: shop
    frequency: hourly
    timezone: America/New_York
    timeout: 90m
apps:
  web:
    watcher: shop
    store: lake
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "w.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "w.yaml")

    return load


def test_paths_start_at_the_files_folder_and_a_runtime_is_implied(load, tmp_path):
    config = load(CLEAN)
    assert config.state_dir == tmp_path / "state"
    assert config.runtimes["default"].master == "local[*]"
    assert config.watchers["shop"].timeout == timedelta(minutes=90)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        "# The shop's feed\n---\n" + CLEAN,
        CLEAN.replace("hourly", "Hourly").replace("America/New_York", "america/new_york"),
        CLEAN.replace("suite: shop", "suite: shop\xa0").replace("root: ", "root: \xa0"),
        CLEAN.replace("90m", "1H 30M").replace("local", "Local"),
    ],
)
def test_files_as_people_save_them_give_the_same_config(load, text):
    assert load(text).model_dump() == load(CLEAN).model_dump()


@pytest.mark.parametrize("typed", ["01", "2024.10", "12e3", "0x1F", "1_000", "+49", "7", "1.5"])
def test_text_that_looks_like_a_number_stays_as_it_was_typed(load, typed):
    email = f"email: {{host: h, from: a@b.c, to: a@b.c, username: u, password: {typed}}}"
    config = load(CLEAN.replace("timeout: 90m", f"path: {typed}\n    date_offset: 01") + email)
    assert (config.watchers["shop"].path, config.email.password.reveal()) == (typed, typed)
    assert config.watchers["shop"].date_offset == 1


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("timeout: ", "timeout:\xa0", ":11: a no-break space"),
        ("    timeout", "\xa0 \xa0 timeout", ":11: a no-break space"),
        ("timeout: ", "timeout\xa0: ", ":11: a no-break space"),
        ("timeout: ", "timeout:\u202f", ":11: a no-break space"),
        ("  web:", "  web: \xa0", ":13: a no-break space"),
        ("type: ", "type:\xa0", ":2: a no-break space"),
        (", root", ",\xa0root", ":2: a no-break space"),
        ("watcher: shop", "watcher: [a, b]", ":14: apps.web.watcher: expected one value, not a"),
        ("watcher: shop", "watcher: [a, b]", "add an app for each"),
        ("store: lake", "store: {name: lake}", ":15: apps.web.store: expected one value, not set"),
        ("timezone: America/New_York", "timezone:", ":10: watchers.shop.timezone: it has no value"),
        ("timeout: 90m", "active: maybe", ":11: watchers.shop.active: expected true or false"),
        ("hourly", "weekly", ":9: watchers.shop.frequency: expected 'hourly', 'daily' or"),
        ("{type: local,", "{\n    type: Snowflake,", ":3: connections.drop.type: there is no type"),
        ("type: local", "type: snowflake", "watcherctl ddl APP --for snowflake"),
        ("type: local", "type: postgresql", "Did you mean 'postgres'? The types are: local, s3"),
        ("stores:", "alerts: {a: {type: teams}}\nstores:", "types are: slack, pagerduty, webhook"),
        ("stores:", "state_dir: ${HOME}/s\nstores:", ":3: state_dir: ${HOME} is not looked up"),
        ("timeout: 90m", "path: in/${SITE}", ":11: watchers.shop.path: ${SITE} is not looked up"),
        ("timeout", "timout", ":11: watchers.shop.timout: unknown key 'timout'. Did you mean 'tim"),
        ("timeout", "Timeout", "Did you mean 'timeout'"),
        ("90m", "90", ":11: watchers.shop.timeout: '90' is not a duration"),
        ("New_York", "New_Yrok", ":10: watchers.shop.timezone: 'America/New_Yrok' is not a time"),
        ("    timezone: America/New_York\n", "", ":6: watchers.shop: 'timezone' is required"),
        ("watcher: shop", "watcher: shpo", ":14: apps.web.watcher: There is no watcher 'shpo'"),
        ("root:", "rot:", ":2: connections.drop.rot: unknown key 'rot'. Did you mean 'root'"),
        ("    timeout: 90m", "\ttimeout: 90m", ":11: a tab is not allowed"),
        ("    timeout: 90m", "    frequency: daily", ':11: found duplicate key "frequency"'),
        ("  web:", "  one: {watcher: shop, store: lake}\n  web:", "already writes the table aa_"),
        ("store: lake", "store: lake\n    product: {output: {table: tb_event}}", "already writes"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(load, old, new, expected):
    with pytest.raises(ConfigError, match=r"w\.yaml") as raised:
        load(CLEAN.replace(old, new))
    assert expected in str(raised.value)


def test_a_no_break_space_in_a_value_or_comment_is_not_blamed(load):
    text = CLEAN.replace(
        "timeout: 90m", "description: Note\xa0:a,\xa0b  # to\xa0: x\n    tiemout: 1h"
    )
    with pytest.raises(ConfigError, match=r"^\S+:12: watchers.shop.tiemout"):
        load(text)


@pytest.mark.parametrize(
    "email",
    [
        "{host: h, from: a@b.c, to: a@b.c, password: hunter2}",
        "{host: h, password: hunter2, password: hunter2}",
        "{host: h, password: [hunter2]}",
        "{host: h, password: 'hunter2}",
        "{host: h, password: *hunter2}",
        "{host: h, password: !hunter2 x}",
    ],
)
def test_a_fault_never_quotes_a_password(load, email):
    with pytest.raises(ConfigError) as raised:
        load(f"{CLEAN}email: {email}")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "expected sections"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("#" * 2_000_001, "larger than"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested more than"),
        ("a: &a [*a, *a]", "aliases expand"),
    ],
    ids=["empty", "utf-16", "large", "deep", "endless"],
)
def test_a_file_past_a_limit_is_refused(load, text, expected):
    with pytest.raises(ConfigError, match=expected):
        load(text)


@pytest.mark.filterwarnings("error")
def test_a_reused_anchor_raises_no_warning_that_would_quote_its_line(load):
    text = CLEAN.replace("root: feeds", "root: &a feeds").replace("n: lake", "n: &a lake")
    assert load(text + "state_dir: *a\n").state_dir.name == "lake"


def test_secrets_are_looked_up_when_they_are_used(load, tmp_path, monkeypatch):
    login = 'username: "${WHO}", password: "${file:pw}"'
    email = load(f"email: {{host: h, from: a@b.c, to: 'x@b.c; y@b.c', {login}}}").email
    with pytest.raises(ConfigError, match="WHO"):
        email.username.reveal()
    monkeypatch.setenv("WHO", "robot")
    (tmp_path / "pw").write_text("hunter2\n")
    assert (email.username.reveal(), email.password.reveal()) == ("robot", "hunter2")
    assert email.to == ("x@b.c", "y@b.c")
