"""The `podkeel` command. Only the command that runs is imported, so that each starts quickly."""

import importlib
import os
import sys

import click

from webhook.commands.stack import size_stack
from webhook.commands.terminal import say
from webhook.errors import PodkeelError

# Each module has a click command named `command`.
_COMMANDS = {
    "check": "check.command",
    "controller": "controller",
    "expire": "expire",
    "explain": "explain.command",
    "preflight": "preflight",
    "scan": "scan.command",
    "schema": "schema",
    "serve": "serve",
    "test": "policy_tests",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"webhook.commands.{_COMMANDS[cmd_name]}")
        command: click.Command = module.command
        return command


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="podkeel", prog_name="podkeel")
def podkeel() -> None:
    """Keep workloads spread over zones, and nodes removable."""


def main() -> None:
    size_stack()
    # For a Service named podkeel, Kubernetes sets PODKEEL_PORT=tcp://... in every pod beside it.
    for variable in ("PODKEEL_PORT", "PODKEEL_METRICS_PORT"):
        if os.environ.get(variable, "").startswith("tcp://"):
            del os.environ[variable]
    try:
        podkeel(prog_name="podkeel")
    except PodkeelError as error:
        say(error)
        sys.exit(2)
