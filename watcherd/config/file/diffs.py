"""Writes an edit of the config file as a unified diff that shows no secret.

Only lines that hold nothing but apps, templates, watchers and jobs without a script are shown.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile

from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from watcherd.config.file.editing import Draft

CONTEXT = 3
_WITHOUT_SECRETS = ("apps", "templates", "watchers", "jobs")

_Change = tuple[int, int, int, int]  # the old lines' start and end, and then the new ones'


def diff_of(saved: Draft, edited: Draft) -> str | None:
    """Gives the diff for `patch`, or None if a line that changes may hold a secret."""
    old, new = _lines(saved), _lines(edited)
    private, opcodes = _private_lines(saved), SequenceMatcher(None, old, new).get_opcodes()
    changes = [(a, b, c, d) for tag, a, b, c, d in opcodes if tag != "equal"]
    if any(not private.isdisjoint(range(start, end)) for start, end, _, _ in changes):
        return None
    # A comment may hold an old password, so none is shown merely as context.
    hidden = private | {number for number, line in enumerate(old) if "#" in line}
    hunks = [line for group in _grouped(changes, hidden) for line in _hunk(group, old, new, hidden)]
    name = saved.path.name
    return "".join([f"--- {name}\n", f"+++ {name}\n", *map(_ended, hunks)]) if hunks else ""


def _lines(draft: Draft) -> list[str]:
    *whole, last = (draft.mark + draft.text).split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])


def _private_lines(draft: Draft) -> set[int]:
    nodes: list[Node] = []
    for key, section in draft.root.value:
        if key.value not in _WITHOUT_SECRETS:
            nodes += [key, section]
        elif key.value == "jobs" and isinstance(section, MappingNode):
            jobs = (job for _, job in section.value if isinstance(job, MappingNode))
            nodes += [value for job in jobs for name, value in job.value if name.value == "script"]
    lines: set[int] = set()
    while nodes:
        if isinstance(node := nodes.pop(), MappingNode):
            nodes += [part for pair in node.value for part in pair]
        elif isinstance(node, SequenceNode):
            nodes += node.value
        elif text := draft.text[node.start_mark.index : node.end_mark.index].rstrip():
            first = draft.text.count("\n", 0, node.start_mark.index)
            lines.update(range(first, first + text.count("\n") + 1))
    return lines


def _grouped(changes: Sequence[_Change], hidden: set[int]) -> list[list[_Change]]:
    groups: list[list[_Change]] = []
    for change in changes:
        between = range(groups[-1][-1][1], change[0]) if groups else None
        if between is not None and len(between) <= 2 * CONTEXT and hidden.isdisjoint(between):
            groups[-1].append(change)
        else:
            groups.append([change])
    return groups


def _hunk(group: list[_Change], old: list[str], new: list[str], hidden: set[int]) -> Iterator[str]:
    """Writes one hunk. `patch` expects as much context after it as before."""
    (start, _, new_start, _), (_, end, _, new_end) = group[0], group[-1]

    def can_show(distance: int) -> bool:
        lines = (start - distance, end + distance - 1)
        return all(0 <= line < len(old) and line not in hidden for line in lines)

    context = len(list(takewhile(can_show, range(1, CONTEXT + 1))))
    old_range = _range(start - context, end + context)
    yield f"@@ -{old_range} +{_range(new_start - context, new_end + context)} @@\n"
    done = start - context
    for first, last, new_first, new_last in group:
        yield from (f" {line}" for line in old[done:first])
        yield from (f"-{line}" for line in old[first:last])
        yield from (f"+{line}" for line in new[new_first:new_last])
        done = last
    yield from (f" {line}" for line in old[done : end + context])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _ended(line: str) -> str:
    return line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
