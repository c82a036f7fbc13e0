"""Parses YAML and JSON into plain data that remembers its line numbers."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import yaml

from webhook.errors import InputError
from webhook.files import hints
from webhook.text import quoted

MOST_NESTING = 100
# Aliases may add this many values to a file, and one more for each character written.
MOST_ALIASED_VALUES = 100_000

_SEPARATOR = re.compile(r"^(?=---(?:\s|$))", re.MULTILINE)
_DIRECTIVE = re.compile(r"^%YAML .*", re.MULTILINE)
_NOT_SPACE = re.compile(r"\S")

# Kubernetes reads YAML 1.1, where yes, on and even y are booleans.
_NULLS = dict.fromkeys(("", "~", "null", "Null", "NULL"))
_WORDS: dict[str, bool | None] = _NULLS | {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0[0-7]{1,22}|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|[0-9]{1,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")


class Mapping(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str | int, int]


class Items(list[Any]):
    __slots__ = ("lines",)
    lines: dict[str | int, int]


class Document(NamedTuple):
    source: str
    line: int
    data: Any

    def line_of(self, path: Sequence[str | int]) -> int:
        """The line of the field, or of its nearest parent that exists."""
        node, line = self.data, self.line
        for step in path:
            if step not in getattr(node, "lines", ()):
                break
            line, node = node.lines[step], node[step]
        return line

    def error(self, path: Sequence[str | int], problem: str) -> InputError:
        return InputError(self.source, self.line_of(path), problem)

    def part(self, *path: str | int) -> Document:
        data = self.data
        for step in path:
            data = data[step]
        return Document(self.source, self.line_of(path), data)


def parse(source: str, text: str, *, strict: bool) -> Iterator[Document | InputError]:
    """Each non-empty document, or what is wrong with it; a bad one does not hide the next.

    Not strict is kubectl's reading: scalars get YAML 1.1 types and the last duplicate key wins.
    Strict refuses duplicates and leaves scalars as text, for a model to give them their types.
    """
    first_line, spare_values = 1, MOST_ALIASED_VALUES
    for chunk in _SEPARATOR.split(_DIRECTIVE.sub("", text)):
        builder = _Builder(source, first_line, strict, spare_values + len(chunk))
        try:
            yield from builder.documents(chunk)
            spare_values = min(builder.spare_values, MOST_ALIASED_VALUES)
        except InputError as error:
            objects = [] if strict else _json_stream(source, first_line, chunk)
            yield from objects
            if not objects:
                yield error
        first_line += chunk.count("\n")


def _json_stream(source: str, line: int, text: str) -> list[Document]:
    """kubectl also takes JSON that is not YAML: objects back to back, and surrogate escapes."""
    documents, position, decoder = [], 0, json.JSONDecoder()
    while found := _NOT_SPACE.search(text, position):
        start = found.start()
        try:
            data, end = decoder.raw_decode(text, start)
        except ValueError, RecursionError:
            return []
        if _is_deeper(data, MOST_NESTING):
            return []
        line += text.count("\n", position, start)
        documents.append(Document(source, line, data))
        line += text.count("\n", start, end)
        position = end
    return documents


def _is_deeper(data: Any, levels: int) -> bool:
    if not isinstance(data, dict | list):
        return False
    children = data.values() if isinstance(data, dict) else data
    return levels == 0 or any(_is_deeper(child, levels - 1) for child in children)


def plain_value(text: str) -> Any:
    """What Kubernetes reads this as, without quotes."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "0123456789+-.":
        digits = text.replace("_", "")
        if _INTEGER.fullmatch(digits):
            is_octal = re.fullmatch(r"[-+]?0[0-7]+", digits)
            return int(digits, 8 if is_octal else 10 if digits.lstrip("+-").isdigit() else 0)
        if len(digits) < 100 and _FLOAT.fullmatch(digits):
            number = float(digits)
            return int(number) if number.is_integer() else number
    return text


class _Builder:
    """Builds values from libyaml's events.

    PyYAML's own constructor is several times slower, keeps no lines, crashes on deep nesting and
    differs from kubectl on merge keys, dates and booleans.
    """

    def __init__(self, source: str, first_line: int, strict: bool, spare_values: int) -> None:
        self.spare_values = spare_values
        self._source = source
        self._first_line = first_line
        self._strict = strict
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._deepest = 0

    def documents(self, text: str) -> list[Document]:
        found = []
        try:
            self._next: Callable[[], Any] = yaml.CSafeLoader(text).get_event
            while event := self._next():
                if type(event) is yaml.DocumentStartEvent:
                    root = self._next()
                    if (data := self._build(root, 1)) is not None:
                        found.append(Document(self._source, self._line(root), data))
        except yaml.YAMLError as error:
            raise hints.explained(error, text, self._source, self._first_line) from None
        return found

    def _line(self, event: Any) -> int:
        line: int = event.start_mark.line
        return self._first_line + line

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(self._source, self._line(event), problem)

    def _build(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._value(event, kind, depth)
        values_before, deepest_before, self._deepest = self._values, self._deepest, depth
        value = self._value(event, kind, depth)
        self._anchors[event.anchor] = (value, self._values - values_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _value(self, event: Any, kind: type, depth: int) -> Any:
        if kind is yaml.ScalarEvent:
            text = event.value
            # Long text weighs more, so that a few aliases of it cannot fill memory.
            self._values += 1 + len(text) // 100
            if event.style or event.tag == "tag:yaml.org,2002:str":
                return text
            return _NULLS.get(text, text) if self._strict else plain_value(text)
        self._values += 1
        self._descend(event, depth)
        return self._mapping(depth) if kind is yaml.MappingStartEvent else self._items(depth)

    def _descend(self, event: Any, depth: int) -> None:
        if depth > self._deepest:
            self._deepest = depth
            if depth > MOST_NESTING:
                raise self._error(event, f"is nested deeper than {MOST_NESTING} levels")

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            hint = "quote text that starts with *"
            raise self._error(event, f"the alias {quoted(event.anchor)} has no anchor; {hint}")
        value, size, height = self._anchors[event.anchor]
        self._descend(event, depth + height)
        self._values += size
        self.spare_values -= size
        if self.spare_values < 0:
            raise self._error(event, f"aliases expand to more than {MOST_ALIASED_VALUES} values")
        return value

    def _items(self, depth: int) -> Items:
        items = Items()
        items.lines = {}
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.lines[len(items)] = self._line(event)
            items.append(self._build(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> Mapping:
        mapping = Mapping()
        lines = mapping.lines = {}
        merged: set[str] = set()
        while type(event := self._next()) is not yaml.MappingEndEvent:
            is_plain_key = type(event) is yaml.ScalarEvent and event.anchor is None
            key = event.value if is_plain_key else self._build(event, depth + 1)
            if not isinstance(key, str):
                # To YAML, {{ x }} is a mapping whose key is a mapping.
                if type(event) is yaml.MappingStartEvent and event.flow_style:
                    raise self._error(event, hints.UNRENDERED_OR_TEXT)
                raise self._error(event, "a key must be text")
            if key[:1] == "\xa0":
                raise self._error(event, hints.NO_BREAK_SPACE)
            value = self._build(self._next(), depth + 1)
            if key == "<<" and is_plain_key and not event.style:
                merged |= self._merge(mapping, value, event)
                continue
            if self._strict and key in mapping and key not in merged:
                raise self._error(event, f"duplicate key {quoted(key)}, also on line {lines[key]}")
            merged.discard(key)
            mapping[key] = value
            lines[key] = self._first_line + event.start_mark.line
        return mapping

    def _merge(self, mapping: Mapping, value: Any, event: Any) -> set[str]:
        # The YAML standard lets keys written before << win; kubectl overwrites them.
        kept = set(mapping) if self._strict else set()
        merged = set()
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, Mapping):
                raise self._error(event, "<< needs a mapping or a list of mappings")
            for key in source:
                if key not in kept:
                    mapping[key], mapping.lines[key] = source[key], source.lines[key]
                    merged.add(key)
        return merged
