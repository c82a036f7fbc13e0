"""Decodes what can be read of an object. A custom resource may store anything in any field."""

from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import msgspec

from webhook.kube.raw import Text

# Nothing that podkeel reads lies deeper.
_DEEPEST = 32


def decode_stored[Decoded](raw: Text, as_type: type[Decoded]) -> Decoded:
    try:
        return msgspec.json.decode(raw, type=as_type)
    except msgspec.ValidationError:
        return decode_leniently(raw, as_type)


def decode_leniently[Decoded](raw: Text, as_type: type[Decoded]) -> Decoded:
    """Nulls and values of the wrong type count as absent. Raises if a required one is."""
    return msgspec.convert(_fitted(msgspec.json.decode(raw), as_type, _DEEPEST), as_type)


@cache
def _field_types(struct: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(struct)}


@cache
def _parts_of(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(hint) or hint, get_args(hint)


def _fitted(value: Any, hint: Any, depth: int) -> Any:
    """None if the value does not fit."""
    if value is None or not depth:
        return None
    origin, arguments = _parts_of(hint)
    if origin is UnionType:
        choices = (_fitted(value, each, depth) for each in arguments if each is not NoneType)
        return next((each for each in choices if each is not None), None)
    if origin is msgspec.Raw:
        return msgspec.Raw(msgspec.json.encode(value))
    if isinstance(value, dict):
        if isinstance(origin, type) and issubclass(origin, msgspec.Struct):
            known = _field_types(hint)
            pairs = ((key, each, known[key]) for key, each in value.items() if key in known)
        elif origin in (dict, Any):
            pairs = ((key, each, arguments[1] if arguments else Any) for key, each in value.items())
        else:
            return None
        fitted = ((key, _fitted(each, its_type, depth - 1)) for key, each, its_type in pairs)
        return {key: each for key, each in fitted if each is not None}
    if isinstance(value, list):
        if not (origin is Any or len(arguments) == 1):
            return None
        items = (_fitted(each, arguments[0] if arguments else Any, depth - 1) for each in value)
        return [each for each in items if each is not None]
    try:
        return value if hint in (Any, type(value)) else msgspec.convert(value, hint)
    except msgspec.ValidationError:
        return None
