"""Models the settings for feeds whose files were renamed or moved on their way from Adobe."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from watcherd.config.values import AnyCase, OneOrMore, Section, refuse_references
from watcherd.contract.places import is_uri
from watcherd.feeds.date_patterns import date_pattern
from watcherd.feeds.delivery import Packing
from watcherd.feeds.extraction import Extraction, Span
from watcherd.feeds.matching import Naming
from watcherd.feeds.period import Frequency

_PACKINGS: dict[str, Packing] = {"none": "plain", "gzip": "gzip", "zip": "zip", "tar.gz": "tar.gz"}


def _span(start: int | None, end: int | None) -> Span | None:
    return None if start is None or end is None else (start, end)


def _inside_connection(path: str) -> str:
    refuse_references(path)
    if is_uri(path):
        raise ValueError(f"'{path}' is a URL. Give the folder's path from the connection's root.")
    parts = [part for part in path.strip().split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ValueError(f"'{path}' leaves the connection's root. Move the root up instead.")
    return "/".join(parts)


def _glob(pattern: str) -> str:
    if re.search(r"\\|^\^|\$$|^\.\*|[_-]\.[*+]", pattern):
        raise ValueError(f"'{pattern}' reads as a regex. Write a glob, like clickstream_*.csv.")
    if "/" in pattern:
        raise ValueError(f"'{pattern}' holds a folder. A pattern matches the file's name alone.")
    return pattern


Folder = Annotated[str, AfterValidator(_inside_connection)]
Glob = Annotated[str, Field(min_length=1), AfterValidator(_glob)]
DateLetters = Annotated[str, AfterValidator(lambda text: date_pattern(text).text)]
Index = Annotated[int, Field(ge=0)]


class NamingConfig(Section):
    """Settings for a feed whose files were renamed. Adobe's own names need none of them."""

    manifest_pattern: Glob | None = Field(
        None, description="A glob for the names of manifests, or of `.fin` files."
    )
    source_pattern: Glob | None = Field(
        None, description="A glob for the names of the files that hold hits."
    )
    event_file: Glob = Field(
        "hit_data.tsv", description="A glob for the members of an archive that hold hits."
    )
    lookup_pattern: Glob | None = Field(None, description="A glob for the names of lookup files.")
    lookup_path: Folder | None = Field(
        None, description="The folder of the lookups, from the connection's root."
    )
    lookup_files: OneOrMore[str] | None = Field(
        None, description="The lookups to keep, such as `browser.tsv`. By default, all."
    )
    file_type: AnyCase[Literal["auto", "tsv", "csv"]] = Field(
        "auto",
        description="`tsv`: Adobe's rows, with tabs and backslashes. `csv`: commas and quotes. "
        "`auto` tells by the file.",
    )
    compression: AnyCase[Literal["auto", "none", "gzip", "zip", "tar.gz"]] = Field(
        "auto", description="How source files are packed. `auto` goes by the name's ending."
    )
    date_pattern: DateLetters | None = Field(
        None,
        description="The date in a name, in Java's letters, such as `yyyyMMddHH`. "
        "By default, `yyyy-MM-dd` or `yyyyMMdd`.",
    )
    regex: str | None = Field(None, description="Picks the date and hour from a name by groups.")
    date_group: int | str = Field(1, description="The regex's group for the date: number or name.")
    hour_group: int | str | None = Field(None, description="The regex's group for the hour.")
    date_start: Index | None = Field(None, description="Where the date starts, counting from 0.")
    date_end: Index | None = Field(
        None, description="The date's last character, or the one after it."
    )
    hour_start: Index | None = Field(
        None, description="Where the hour, or the separator before it, starts."
    )
    hour_end: Index | None = Field(
        None, description="The hour's last character, or the one after it."
    )

    def rules(self, suite: str | None, frequency: Frequency) -> Naming:
        extraction = Extraction(
            frequency=frequency,
            date_pattern=self.date_pattern,
            regex=self.regex,
            date_group=self.date_group,
            hour_group=self.hour_group,
            date_span=_span(self.date_start, self.date_end),
            hour_span=_span(self.hour_start, self.hour_end),
        )
        patterns = (self.manifest_pattern, self.source_pattern, self.lookup_pattern)
        return Naming(suite, extraction, *patterns, packing=_PACKINGS.get(self.compression))

    @model_validator(mode="after")
    def _spans_are_whole(self) -> Self:
        spans = {"date": (self.date_start, self.date_end), "hour": (self.hour_start, self.hour_end)}
        for name, (start, end) in spans.items():
            if (start is None) != (end is None):
                raise ValueError(f"{name}_start and {name}_end go together. Set both.")
        if self.hour_start is not None and self.date_start is None:
            raise ValueError("hour_start and hour_end need date_start and date_end.")
        if self.regex and self.date_start is not None:
            raise ValueError("Pick the date by regex or by date_start and date_end, not by both.")
        return self

    @model_validator(mode="after")
    def _regex_has_its_groups(self) -> Self:
        if self.regex is None:
            if self.date_group != 1 or self.hour_group is not None:
                raise ValueError("date_group and hour_group need a regex.")
            return self
        try:
            regex = re.compile(self.regex)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"'{self.regex}' is not a regex: {error}.") from None
        groups = {None, *range(regex.groups + 1), *regex.groupindex}
        for key, group in (("date_group", self.date_group), ("hour_group", self.hour_group)):
            if group not in groups:
                raise ValueError(f"{key} is {group!r}, but '{self.regex}' has no such group.")
        return self
