"""Every command in the manual is one that the programs take, and none is left out."""

import re
import shlex
from itertools import takewhile
from pathlib import PurePosixPath

import pytest
import typer

from tests.support.manual import ROOT, pieces, shell_lines
from watcherd.cli import app, daemon

PROGRAMS = {
    "watcherctl": typer.main.get_command(app.app),
    "watcherd": typer.main.get_command(daemon.app),
}
COMMANDS = PROGRAMS["watcherctl"].commands
OPERATORS = {"&&", "||", "|", ";", "<", ">", ">>", "(", ")"}


def call_in(words):
    """The program and its arguments. After `docker` or `sudo`, watcherd is only a name."""
    names = [PurePosixPath(word).name for word in words]
    if "watcherctl" in names or names[0] == "watcherd":
        start = names.index("watcherctl") if "watcherctl" in names else 0
        return [names[start], *takewhile(lambda word: word not in OPERATORS, words[start + 1 :])]
    return None


def parse(call):
    """As the program does, values and required options too. Nothing is run."""
    command, arguments = PROGRAMS[call[0]], call[1:]
    while hasattr(command, "commands"):
        start = next((n for n, word in enumerate(arguments) if word in command.commands), None)
        assert start is not None, f"no such command: {shlex.join(call)}"
        command.make_context(call[0], arguments[: start + 1])
        command, arguments = command.commands[arguments[start]], arguments[start + 1 :]
    command.make_context(call[0], arguments)


def options_of(command):
    return {name for option in command.params for name in (*option.opts, *option.secondary_opts)}


def unknown_words(mention):
    """Prose has placeholders and leaves arguments out, so only names can be checked."""
    program, *words = re.sub(r'"[^"]*"|[][]', " ", mention).split()
    command, is_value = PROGRAMS.get(program) or COMMANDS[program], False
    for word in words:
        if word.startswith("-"):
            if word not in {"-", "--help", *options_of(command)}:
                yield word
        elif hasattr(command, "commands") and not is_value and word.islower():
            if word not in command.commands:
                yield word
            command = command.commands.get(word, command)
        is_value = word in ("--config", "-c", "--url")


def is_mention(code):
    first, _, rest = code.partition(" ")
    return first in PROGRAMS or (first in COMMANDS and "--" in rest)


CALLS = [
    pytest.param(call, id=str(block))
    for block in pieces("sh", "console")
    for words, _ in shell_lines(block.text)
    if (call := call_in(words))
]


@pytest.mark.parametrize("call", CALLS)
def test_a_command_line_parses(call, monkeypatch):
    monkeypatch.setenv("WATCHERD_CONFIG", "watcherd.yaml")
    parse(call)


def test_prose_names_only_real_commands_and_options():
    mentions = [code for code in pieces("code") if is_mention(code.text)]
    assert mentions
    assert [f"{code} {word}" for code in mentions for word in unknown_words(code.text)] == []


def test_the_table_of_commands_has_them_all():
    page = (ROOT / "docs/operating.md").read_text(encoding="utf-8")
    table = page.split("| command | does |\n")[1].split("\n\n")[0]
    first_cells = " ".join(row.split("|")[1] for row in table.splitlines())
    assert set(re.findall(r"`([a-z]+)", first_cells)) == set(COMMANDS)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("watcherctl depoly web", "no such command"),
        ("sudo /opt/bin/watcherctl deploy web --force && date", "--force"),
        ("watcherctl run web \\\n --from yesterday", "yesterday"),
        ("watcherctl mapping try web", "(?i)expression"),
        ("watcherd --config a.yaml --twice", "--twice"),
    ],
)
def test_a_wrong_command_line_is_found(line, cause):
    [(words, _)] = shell_lines(line)
    with pytest.raises(Exception, match=cause):
        parse(call_in(words))


def test_wrong_words_in_prose_are_found():
    assert list(unknown_words("watcherctl mapping shwo")) == ["shwo"]
    assert list(unknown_words("logs [RUN] [-f] [--tail]")) == ["--tail"]
