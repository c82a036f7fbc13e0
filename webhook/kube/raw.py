"""Measures JSON and takes it apart without decoding it, as `{},` grows sixtyfold when decoded."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any

import msgspec

Text = bytes | memoryview | msgspec.Raw

_NULL = msgspec.Raw(b"null")
_MANAGED_FIELDS, _THEN_SPEC = b',"managedFields":[', b']},"spec":'
STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
# A string, the start of a list or map, or any other list item.
_VALUE = re.compile(STRING + rb'|[\[{]|,(?!\s*+["\[{])')
_KIB_OF_TEXT = re.compile(rb"(?:[^\\]|\\u....|\\.){1024}+")
_STRING_OR_FLAT_MAP = re.compile(STRING + rb"|(\{\s*+(?:" + STRING + rb'[^{}"]*+)++\})')


def _has_more(pattern: re.Pattern[bytes], text: Text, most: int) -> bool:
    return any(islice(pattern.finditer(text), most, None))


def has_more_values(text: Text, most: int) -> bool:
    """Keys count too."""
    return _has_more(_VALUE, text, most)


def has_more_characters(text: Text, most: int) -> bool:
    """An escape counts as the one character that it stands for."""
    return len(text) > most and _has_more(_KIB_OF_TEXT, text, most // 1024)


def flat_maps(text: Text) -> Iterator[bytes]:
    """Each map that is not empty and holds no other."""
    return (found[1] for found in _STRING_OR_FLAT_MAP.finditer(text) if found.lastindex)


def without_managed_fields(text: bytes) -> bytes:
    """They are half of a pod, and no rule reads them. Anything unusual is left in."""
    start = text.find(_MANAGED_FIELDS)
    inside = start + len(_MANAGED_FIELDS)
    end = text.find(b"]", inside)
    # No string can hold either marker, so with no bracket between them they enclose one list.
    if start < 0 or not text.startswith(_THEN_SPEC, end) or text.find(b"[", inside, end) >= 0:
        return text
    return text[:inside] + text[end:]


@cache
def _decoder(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    fields = [(name, msgspec.Raw, msgspec.Raw()) for name in names]
    return msgspec.json.Decoder(msgspec.defstruct("Picked", fields))


def pick(text: Text, shape: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that `shape` names, still encoded. It gives each a shape, a function or None."""
    try:
        found = _decoder(tuple(shape)).decode(text)
    except msgspec.ValidationError:
        return {}
    picked = {}
    for name, inner in shape.items():
        value = getattr(found, name)
        if value and value != _NULL:
            picked[name] = (
                inner(value) if callable(inner) else pick(value, inner) if inner else value
            )
    return picked
