"""Writes values as YAML. Through libyaml's events, as `yaml.dump` would take half of a `check`."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import yaml

from webhook.files.parsing import plain_value

_MAPPING = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()
_BEFORE = yaml.StreamStartEvent(), yaml.DocumentStartEvent()
_AFTER = yaml.DocumentEndEvent(), yaml.StreamEndEvent()

_represent = yaml.representer.SafeRepresenter().represent_data
_resolve = yaml.resolver.Resolver().resolve


def yaml_lines(value: Any) -> list[str]:
    events = [*_BEFORE, *_events(value), *_AFTER]
    text: str = yaml.emit(events, Dumper=yaml.CSafeDumper, width=200, allow_unicode=True)
    return text.removesuffix("\n").split("\n")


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
    is_text = isinstance(value, str)
    # Readers of YAML differ on what needs quotes, such as y or a date.
    may_be_plain = _resolve(yaml.ScalarNode, node.value, (True, False)) == node.tag and (
        not is_text or plain_value(value) == value
    )
    return yaml.ScalarEvent(None, node.tag, (may_be_plain, is_text), node.value)
