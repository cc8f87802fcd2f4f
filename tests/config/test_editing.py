import subprocess
from io import StringIO
from pathlib import Path
from textwrap import indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from watcherd.config.file.diffs import diff_of
from watcherd.config.file.editing import Draft
from watcherd.errors import WatcherdError

KEYS = ("web", "event", "mapping")
A, B = {"name": "a", "label": "A"}, {"name": "b", "label": "B", "function": "f(x)"}
NEW = {"name": "new", "function": "x = 'y'"}

BLOCK = """\
# top
web:
    event:
        mapping:   # keep 1
        # keep 2
        -   name: a   # keep 3
            label: 'A'

        # keep 4
        -   label: B
            name: b
            function: >-
                f(x)
        # keep 5
        filters:    [ "x" ]
other:   1
"""
LAYOUTS = [
    BLOCK,
    BLOCK.replace("\n", "\r\n"),
    "web:\n  event:\n    mapping:\n      - {name: a, label: A}  # a\n      - {name: b, label: B}",
    "web: {event: {mapping: [{name: a, label: A}, {label: B, function: f(x), name: b}]}}  # top\n",
    "web:\n  event:\n    mapping: [\n      {name: a, label: A},  # a\n"
    "      {name: b,  # b\n       label: B}  # end\n    ]\n",
    "web:\n  event:\n    mapping: []  # top\n",
    "web:\n  event:\n    mapping:  # top\n    filters: x\n",
    "web:\n  event:  # top\n\n  # next\n  store: s\n",
    "web:\n  event:\n",
    "web:\n  event: true\n",
    "web:\n  event: {}\n",
    "web: {store: s,\n      prefix: p}\n",
    "s: &s lake\nweb:\n  store: *s  # top\n# end\n",
    "base: &base {event: {filters: x}}\nweb:\n  <<: *base\n",
]


def edited(text, mapping):
    return Draft(Path("c.yaml"), text, b"").with_value(KEYS, mapping).text


def test_only_the_changed_values_are_rewritten():
    text = edited(BLOCK, [{**A, "label": "Campaign"}, B, NEW])
    added = "        - {name: new, function: \"x = 'y'\"}\n"
    assert text == BLOCK.replace("'A'", "Campaign").replace("f(x)\n", "f(x)\n" + added)


def test_removed_entries_leave_the_comments_around_them():
    text = edited(BLOCK, [])
    assert all(f"# keep {number}" in text for number in (1, 2, 4, 5))
    assert text.endswith('filters:    [ "x" ]\nother:   1\n')


def test_a_missing_section_is_added_at_its_indent():
    assert edited("web:\n  store: s  # why\n\n# next\nb: 1\n", [A]) == (
        "web:\n  store: s  # why\n  event:\n    mapping:\n      - {name: a, label: A}\n"
        "\n# next\nb: 1\n"
    )


TEXTS = st.sampled_from(["A", "B", "f(x)", "null", "1", "a: #b", "'\"\\", "x\ny", "日本\u2028"])
FIELDS = st.dictionaries(st.sampled_from(["label", "function"]), TEXTS, min_size=1)


@pytest.mark.parametrize("text", LAYOUTS)
@settings(max_examples=25)
@given(entries=st.dictionaries(st.sampled_from("abcd"), FIELDS))
def test_any_layout_takes_any_mapping(text, entries):
    mapping = [{"name": name, **entries[name]} for name in sorted(entries)]
    result = edited(text, mapping)
    assert YAML(typ="safe", pure=True).load(result)["web"]["event"]["mapping"] == mapping
    assert ("# top" in result) == ("# top" in text)
    assert result.count("\r\n") == (result.count("\n") if "\r\n" in text else 0)


def test_a_mapping_shared_with_another_app_is_refused():
    text = "eu:\n  event: &e\n    mapping: [{name: a, label: A}]\nweb:\n  event: *e\n"
    with pytest.raises(WatcherdError, match="YAML anchor"):
        edited(text, [B])


def test_saving_keeps_the_mode_the_mark_and_a_link(tmp_path):
    real, link = tmp_path / "real.yaml", tmp_path / "link.yaml"
    real.write_bytes(b"\xef\xbb\xbfa: 1\r\n")
    real.chmod(0o640)
    link.symlink_to(real)
    Draft.of(link).with_value(["a"], 2).save()
    assert real.read_bytes() == b"\xef\xbb\xbfa: 2\r\n"
    assert (real.stat().st_mode & 0o777, link.is_symlink()) == (0o640, True)
    assert sorted(tmp_path.iterdir()) == [link, real]


def test_an_edit_made_meanwhile_is_not_overwritten(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text("a: 1\n")
    draft = Draft.of(path).with_value(["a"], 2)
    path.write_text("a: 3\n")
    with pytest.raises(WatcherdError, match="edited meanwhile"):
        draft.save()
    assert path.read_text() == "a: 3\n"


def test_moved_items_take_their_comments_along():
    def moved(text, *order):
        draft = Draft(Path("c.yaml"), text, b"")
        return draft.with_value(["l"], [draft.value(["l"])[index] for index in order]).text

    a, b, c = "  # about a\n  - {name: a}  # A\n", "  - name: b\n    x: 1  # B\n", "  - c\n"
    assert moved(f"l:\n{a}{b}{c}# end\n", 2, 1, 0) == f"l:\n{c}{b}{a}# end\n"
    assert moved("l: [a,  b, c]  # x\n", 2, 0) == "l: [c, a]  # x\n"
    tall = "l: [\r\n  a,  # A\r\n  b  # B\r\n]\r\n"
    assert moved(tall, 1, 0) == "l: [\r\n  b,  # B\r\n  a  # A\r\n]\r\n"


KEY = st.sampled_from(["name", "a", "b: c", "#", "<<", 4])
DATA = st.recursive(
    TEXTS | st.sampled_from([None, True, 1, 0.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEY, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60)
@given(old=DATA, new=DATA, is_flow=st.sampled_from([True, False, None]), width=st.integers(10, 80))
def test_any_data_becomes_any_other_and_its_diff_applies(
    old, new, is_flow, width, tmp_path_factory
):
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.default_flow_style, yaml.width = is_flow, width
    yaml.dump({"web": {"it": [old]}}, text)
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    before, after = "secret: hunter2\napps:\n", "# the end\nother: hunter2"
    path.write_text(
        before + indent(text.getvalue(), "  ", lambda line: line[0] != "\u2028") + after
    )
    draft = Draft.of(path)
    changed = draft.with_value(["apps", "web", "it"], [new])
    assert yaml.load(changed.text)["apps"]["web"]["it"] == [new]
    assert changed.text.startswith(before) and changed.text.endswith(after)
    diff = diff_of(draft, changed)
    subprocess.run(["patch", "-sF0", path], input=diff.encode(), check=True)
    assert ("hunter2" in diff, path.read_text()) == (False, changed.text)


def test_a_change_on_the_same_line_as_a_secret_has_no_diff():
    draft = Draft(Path("c.yaml"), "{apps: {web: {a: 1}}, email: {password: hunter2}}", b"")
    assert diff_of(draft, draft.with_value(["apps", "web", "a"], 2)) is None
