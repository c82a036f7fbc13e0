"""Text for a terminal. What comes from users' files or a cluster stays text."""

import os
import sys
from collections.abc import Iterable
from itertools import islice

import click
import msgspec

from webhook.engine.decision import Action
from webhook.errors import SeveralErrors
from webhook.text import printable

ACTION_COLOURS = {
    Action.PATCH: "green",
    Action.WOULD_PATCH: "cyan",
    Action.DENY: "red",
    Action.WOULD_DENY: "magenta",
    Action.WARN: "yellow",
    Action.SKIP: "bright_black",
}


def say(*messages: object) -> None:
    """On standard error, so that it never mixes with a command's result."""
    for message in messages:
        lines = str(message).split("\n") if isinstance(message, SeveralErrors) else [str(message)]
        for line in lines:
            click.echo(f"podkeel: {printable(line)}", err=True)


def print_json(value: object) -> None:
    # Apart, as adding the newline would copy it all.
    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2), nl=False)
    click.echo()


def _wants_colour() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or sys.stdout.isatty()


class Terminal:
    def __init__(self) -> None:
        self._colour = _wants_colour()

    def paint(self, text: str, colour: str | None = None, bold: bool | None = None) -> str:
        return (
            click.style(printable(text), fg=colour, bold=bold) if self._colour else printable(text)
        )

    def diff_line(self, line: str) -> str:
        return self.paint(line, {"+": "green", "-": "red"}.get(line[:1]))

    def show(self, lines: Iterable[str]) -> None:
        remaining = iter(lines)
        while batch := list(islice(remaining, 1000)):
            # Colour is already decided, and this spares click a search for escape codes.
            click.echo("\n".join(batch), color=True)
