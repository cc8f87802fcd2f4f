"""Changes YAML text where its data differs, and leaves every other character as it is.

ruamel.yaml says where each value stands. Dumping the whole document
would rewrap and respace lines that nobody asked to change.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from watcherd.config.file.writing import dashed, in_block, in_flow, is_inline

_REST_OF_LINE = re.compile(r"[^\r\n]*")
_COMMA = re.compile(r"[ \t]*,?")
# What follows an item of a flow list and belongs to it: a comma, and a comment on its line.
_TRAIL = re.compile(r"(\s*,|[ \t]*?(?=[ \t]+#)|)([ \t]+#[^\r\n]*|)")
_NAMING_KEYS = ("name", "alias", "target")


class SharedError(Exception):
    """The edit reaches into a value that is written elsewhere, under an anchor."""


@dataclass(frozen=True)
class _Splice:
    start: int
    end: int
    text: str = ""


@dataclass(frozen=True)
class _Item:
    """Holds a list item's text, with the comments that move with it."""

    above: str
    body: str
    beside: str = ""


def splice(text: str, root: Node, old: Any, new: Any) -> str:
    """Edits YAML text whose nodes are `root` and whose data is `old`, so that it says `new`."""
    source = _Source(text, "\r\n" if "\r\n" in text else "\n")
    return source.edited(0, len(text), source.edits(root, old, new))


def is_same(one: Any, other: Any) -> bool:
    """Compares data as YAML means it. To Python, true equals 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def counterparts(old: Sequence[Any], new: Sequence[Any]) -> list[int | None]:
    """Gives, for each item of a new list, the index of the old item that it is or was made from.

    Items are matched by content, then by name, and then by following the same item as before.
    """
    found: list[int | None] = [None] * len(new)
    free = dict(enumerate(old))
    for identify in (_content, _name):
        waiting: dict[str | None, list[int]] = {}
        for index, item in free.items():
            waiting.setdefault(identify(item), []).append(index)
        waiting.pop(None, None)
        for place, item in enumerate(new):
            if found[place] is None and (indexes := waiting.get(identify(item))):
                found[place] = index = indexes.pop(0)
                del free[index]
    for place, item in enumerate(new):
        before = found[place - 1] if place else -1
        if found[place] is None and before is not None and _is_like(free.get(before + 1), item):
            found[place] = before + 1
            del free[before + 1]
    return found


def _content(item: Any) -> str:
    if isinstance(item, dict):
        return str(sorted((str(key), _content(inner)) for key, inner in item.items()))
    return str(list(map(_content, item))) if isinstance(item, list) else repr(item)


def _name(item: Any) -> str | None:
    names = (item.get(key) for key in _NAMING_KEYS) if isinstance(item, dict) else ()
    return next((str(name).lower() for name in names if name is not None), None)


def _is_like(old: Any, new: Any) -> bool:
    """Says whether a new item may be an edit of an old one. A renamed one keeps some value."""
    if old is None or not (_name(old) and _name(new)):
        return old is not None
    return any(new.get(key) == value for key, value in old.items())


@dataclass(frozen=True)
class _Source:
    text: str
    newline: str

    def edited(self, start: int, end: int, edits: Iterable[_Splice]) -> str:
        pieces, done = [], start
        for edit in sorted(edits, key=lambda one: (one.start, one.end)):
            pieces += [self.text[done : edit.start], edit.text]
            done = max(done, edit.end)
        return "".join(pieces) + self.text[done:end]

    def edits(self, node: Node, old: Any, new: Any) -> Iterator[_Splice]:
        if isinstance(node, MappingNode):
            yield from self._mapping_edits(node, old, new)
        else:
            yield (self._flow_list if _is_flow(node) else self._block_list)(node, old, new)

    def _mapping_edits(self, node: Node, old: Any, new: Any) -> Iterator[_Splice]:
        written = {key.value: (key, value) for key, value in node.value}
        added = []
        for name, value in new.items():
            if name in old and is_same(old[name], value):
                continue
            if str(name) not in written:
                added.append({name: value})
                continue
            key, inner = written[str(name)]
            if _can_edit_inside(inner, old.get(name), value):
                if inner.start_mark.index < key.end_mark.index:
                    raise SharedError
                yield from self.edits(inner, old[name], value)
                if not value and not _is_flow(inner):
                    colon = self._after_colon(key)
                    yield _Splice(colon, colon, " []" if _is_list(inner) else " {}")
            else:
                yield from self._replace(node, key, inner, value)
        spans = [(key.start_mark.index, self._pair_end(key, value)) for key, value in node.value]
        removed = {str(name) for name in old if name not in new}
        kept = [name not in removed for name in written]
        if _is_flow(node):
            yield from self._resize_flow(spans, kept, [in_flow(pair)[1:-1] for pair in added])
        else:
            yield from self._resize_block(spans, kept, list(map(in_block, added)))

    def _replace(self, parent: Node, key: Node, node: Node, value: Any) -> Iterator[_Splice]:
        after_key, end = self._after_colon(key), self._pair_end(key, node)
        if _is_flow(parent) or is_inline(value):
            yield _Splice(after_key, end, " " + in_flow(value))
        else:
            yield _Splice(after_key, end)
            at = self._line_end(end)
            yield _Splice(at, at, self._indented("\n" + in_block(value), key.start_mark.column + 2))

    def _resize_block(
        self, spans: Sequence[tuple[int, int]], kept: list[bool], added: list[str]
    ) -> Iterator[_Splice]:
        """Removes the keys that are not kept, and writes the added ones after the last."""
        for index, (start, end) in enumerate(spans):
            if not kept[index] and not self._starts_line(start):  # it follows a list's dash
                yield _Splice(start, spans[kept.index(True)][0])
            elif not kept[index]:
                yield _Splice(self._end_of_line_above(start), self._line_end(end))
        at, lines = self._line_end(spans[-1][1]), "".join(f"\n{pair}" for pair in added)
        yield _Splice(at, at, self._indented(lines, self._column(spans[0][0])))

    def _resize_flow(
        self, spans: Sequence[tuple[int, int]], kept: list[bool], added: list[str]
    ) -> Iterator[_Splice]:
        last = max(index for index, stays in enumerate(kept) if stays)
        for index, (start, end) in enumerate(spans):
            if not kept[index]:
                wide = (start, spans[index + 1][0]) if index < last else (spans[last][1], end)
                holds_comment = "#" in self.text[wide[0] : start] + self.text[end : wide[1]]
                yield _Splice(*((start, self._past(_COMMA, end)) if holds_comment else wide))
        yield _Splice(spans[last][1], spans[last][1], "".join(f", {pair}" for pair in added))

    def _block_list(self, node: Node, old: Any, new: Any) -> _Splice:
        """Rewrites a list of dashes. An item takes the comments above and beside it along."""
        spans = self._item_spans(node)
        first = self.text.rindex("-", 0, spans[0][0])
        column, start = self._column(first), self._end_of_line_above(first)
        while self.text[self._line_start(start) : start].lstrip().startswith("#"):
            start = self._end_of_line_above(start)
        items, done = [], start
        for begin, end in spans:
            line = self._end_of_line_above(self.text.rindex("-", done, begin))
            dash, beside = self.text[line:begin], self.text[end : self._line_end(end)]
            items.append((self.text[done:line], dash, beside))
            done = self._line_end(end)
        matches, pieces, left_over = counterparts(old, new), {}, ""
        kept = dict(zip(matches, new, strict=True))
        for index, (above, dash, beside) in enumerate(items):
            left_over += above  # a comment above a removed item may head the next ones too
            if index in kept:
                body = self._item_text(
                    node.value[index], spans[index], old[index], kept[index], beside
                )
                pieces[index], left_over = left_over + dash + body, ""
        is_one_line = not isinstance(node.value[-1], MappingNode) or _is_flow(node.value[-1])
        lines = (
            self._indented("\n" + dashed(value, is_one_line), column)
            if index is None
            else pieces[index]
            for index, value in zip(matches, new, strict=True)
        )
        return _Splice(start, done, "".join(lines) + left_over)

    def _flow_list(self, node: Node, old: Any, new: Any) -> _Splice:
        """Rewrites a list in brackets, on one line or on many."""
        spans, matches = self._item_spans(node), counterparts(old, new)
        kept = dict(zip(matches, new, strict=True))
        start = done = self.text.index("[", node.start_mark.index) + 1
        is_tall = self._starts_line(spans[-1][0])
        gap = self._indented("\n", self._column(spans[-1][0])) if is_tall else " "
        items, comma = {}, ""
        for index, span in enumerate(spans):
            trail = _TRAIL.match(self.text, span[1])
            assert trail
            if index in kept:
                body = self._item_text(node.value[index], span, old[index], kept[index])
                items[index] = _Item(self.text[done : span[0]], body, trail[2])
            done, comma = trail.end(), trail[1].strip()
        text, is_in_comment = "", False
        for place, (match, value) in enumerate(zip(matches, new, strict=True)):
            item = _Item(gap, in_flow(value)) if match is None else items[match]
            above = item.above
            if not above.strip() and (place == 0) != (match == 0):
                above = gap if place else self.text[start : spans[0][0]].rpartition("#")[2]
                above = above[len(above.rstrip()) :]
            if is_in_comment and "\n" not in above:
                above = self._indented("\n", self._column(spans[0][0]))
            text += above + item.body + (comma if place == len(new) - 1 else ",") + item.beside
            is_in_comment = bool(item.beside)
        if is_in_comment and self._line_end(done) > done:
            text += self._indented("\n", self._column(spans[0][0]))
        return _Splice(start, done, text)

    def _item_spans(self, node: Node) -> list[tuple[int, int]]:
        spans = [(child.start_mark.index, self._end(child)) for child in node.value]
        ends = [node.start_mark.index, *(end for _, end in spans)]
        if any(start < end for (start, _), end in zip(spans, ends, strict=False)):
            raise SharedError  # an alias reports its anchor's position
        return spans

    def _item_text(
        self, node: Node, span: tuple[int, int], old: Any, new: Any, beside: str = ""
    ) -> str:
        if is_same(old, new):
            return self.text[span[0] : span[1]] + beside
        if isinstance(node, MappingNode) and _can_edit_inside(node, old, new):
            return self.edited(span[0], span[1] + len(beside), self.edits(node, old, new))
        return in_flow(new) + beside

    def _end(self, node: Node) -> int:
        """Returns the index at which a node's own text ends.

        ruamel.yaml ends a block at the next token, which takes in the comments above that token.
        """
        if isinstance(node, ScalarNode) or _is_flow(node):
            start = int(node.start_mark.index)
            return start + len(self.text[start : node.end_mark.index].rstrip())
        return self._end(node.value[-1]) if _is_list(node) else self._pair_end(*node.value[-1])

    def _pair_end(self, key: Node, value: Node) -> int:
        if value.start_mark.index < key.end_mark.index:  # an alias reports its anchor's position
            return self._past(re.compile(r"\s*\*[^\s,\]}]+"), self._after_colon(key))
        is_blank = value.start_mark.index == value.end_mark.index
        return self._after_colon(key) if is_blank else self._end(value)

    def _after_colon(self, key: Node) -> int:
        return self._past(re.compile(r"\s*:"), key.end_mark.index)

    def _past(self, pattern: re.Pattern[str], index: int) -> int:
        found = pattern.match(self.text, index)
        return found.end() if found else index

    def _line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def _line_end(self, index: int) -> int:
        return self._past(_REST_OF_LINE, index)

    def _end_of_line_above(self, index: int) -> int:
        line = self._line_start(index)
        return line - 1 - self.text.endswith("\r\n", 0, line)

    def _column(self, index: int) -> int:
        return index - self._line_start(index)

    def _starts_line(self, index: int) -> bool:
        return not self.text[self._line_start(index) : index].strip()

    def _indented(self, lines: str, column: int) -> str:
        return lines.replace("\n", self.newline + " " * column)


def _is_flow(node: Node) -> bool:
    return isinstance(node, MappingNode | SequenceNode) and bool(node.flow_style)


def _is_list(node: Node) -> bool:
    return isinstance(node, SequenceNode)


def _can_edit_inside(node: Node, old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        removed = {str(name) for name in old if name not in new}
        return any(key.value not in removed for key, _ in node.value)
    return isinstance(old, list) and isinstance(new, list) and bool(old)
