"""Finds users' files and reads them as text."""

import json
import os
import sys
from pathlib import Path

from webhook.errors import InputError

SUFFIXES = (".yaml", ".yml", ".json")


def files_under(path: Path, *, recurse: bool) -> list[Path]:
    """A file itself, or a folder's files. Hidden entries hold a ConfigMap's second copy."""
    if not path.is_dir():
        return [path]
    found = []
    try:
        # Path.is_dir() says no for a folder out of reach, whose files would be missed unnoticed.
        with os.scandir(path) as listing:
            entries = sorted((Path(each), each.is_dir(follow_symlinks=False)) for each in listing)
    except OSError as error:
        raise InputError(source_name(path), None, error.strerror or str(error)) from None
    for entry, is_folder in entries:
        if entry.name.startswith("."):
            continue
        if is_folder:
            found += files_under(entry, recurse=True) if recurse else []
        elif entry.suffix.lower() in SUFFIXES and not entry.is_dir():
            found.append(entry)
    return found


def source_name(path: Path) -> str:
    return "<stdin>" if str(path) == "-" else os.fsencode(path).decode(errors="backslashreplace")


def read_text(path: Path, limit: int) -> str:
    source = source_name(path)
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with path.open("rb") as file:
                data = file.read(limit + 1)
        if len(data) > limit:
            raise InputError(source, None, f"is larger than the limit of {limit // 2**20} MiB")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(source, None, error.strerror or str(error)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(source, line, "is not UTF-8 or UTF-16 text; save it as UTF-8") from None
