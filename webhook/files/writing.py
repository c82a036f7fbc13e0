"""Writes values as YAML. Through libyaml's events, as `yaml.dump` would take half of a `check`."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import yaml

_MAPPING = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()
_BEFORE = yaml.StreamStartEvent(), yaml.DocumentStartEvent()
_AFTER = yaml.DocumentEndEvent(), yaml.StreamEndEvent()

_represent = yaml.representer.SafeRepresenter().represent_data
_resolve = yaml.resolver.Resolver().resolve


def yaml_lines(value: Any) -> list[str]:
    text: str = yaml.emit([*_BEFORE, *_events(value), *_AFTER], Dumper=yaml.CSafeDumper, width=200)
    return text.splitlines()


def _events(value: Any) -> Iterator[yaml.Event]:
    is_mapping = isinstance(value, dict)
    if not (is_mapping or isinstance(value, list | tuple)):
        yield _scalar(value)
        return
    start, end = _MAPPING if is_mapping else _SEQUENCE
    yield start
    for each in chain.from_iterable(value.items()) if is_mapping else value:
        yield from _events(each)
    yield end


@lru_cache(maxsize=1024, typed=True)
def _scalar(value: Any) -> yaml.Event:
    node = _represent(value)
    # Text such as "true" needs quotes.
    may_be_plain = _resolve(yaml.ScalarNode, node.value, (True, False)) == node.tag
    return yaml.ScalarEvent(None, node.tag, (may_be_plain, isinstance(value, str)), node.value)
