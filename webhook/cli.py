"""The `podkeel` command. Each command imports what it needs, so that `check` starts quickly."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from webhook.errors import PodkeelError
from webhook.text import printable

if TYPE_CHECKING:
    from webhook.policy.loader import PolicySet

_Command = TypeVar("_Command", bound=Callable[..., Any])
_PATH = click.Path(path_type=Path)
# Kubernetes stores objects nested up to 10,000 levels deep, and each must be decodable.
_RECURSION_LIMIT = 11_000


def _setting(flag: str, help: str, **options: Any) -> Callable[[_Command], _Command]:
    """A flag that also has a PODKEEL_* variable."""
    variable = "PODKEEL_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_envvar=True, help=help, **options)


_policies = _setting("--policies", "A policy file or a folder of them.", type=_PATH)


def _announce_built_in() -> None:
    click.echo("podkeel: no --policies; using the built-in policy (all rules, enforce)", err=True)


def _load_policies(path: Path | None) -> "PolicySet":
    from webhook.policy import loader

    if path is None:
        _announce_built_in()
    return loader.load(path) if path else loader.built_in()


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="podkeel", prog_name="podkeel")
def podkeel() -> None:
    """Keep workloads spread over zones, and nodes removable."""


@podkeel.command()
@_policies
@_setting("--host", "Address to listen on. Loopback, or all addresses inside a cluster.")
@_setting("--port", "Port of /mutate and /validate.", default=10250)
@_setting("--metrics-port", "Port of /healthz, /readyz and /metrics.", default=8080)
@_setting("--kubeconfig", "The cluster to read, when running outside it.", type=_PATH)
@_setting("--audit-only", "Never patch or deny, whatever the policies say.", is_flag=True)
@_setting(
    "--own-namespace", "podkeel's own namespace, which it never touches. The pod's by default."
)
@_setting("--drain-seconds", "How long to serve on after SIGTERM. 10 inside a cluster.", type=int)
@_setting("--cert-dir", "A folder with tls.crt and tls.key.", type=_PATH)
@_setting("--client-ca", "Accept only callers with a certificate from this CA file.", type=_PATH)
@_setting("--cert-secret", "Issue and rotate certificates, kept in this Secret.")
@_setting("--service", "With --cert-secret: the Service to issue for.", default="podkeel")
@_setting(
    "--webhook-configuration",
    "With --cert-secret: the name of the two configurations whose caBundle to keep.",
    default="podkeel",
)
@_setting("--cert-lifetime", "With --cert-secret: the leaf's lifetime.", default="2160h")
@_setting("--ca-lifetime", "With --cert-secret: the CA's lifetime.", default="43800h")
def serve(**flags: Any) -> None:
    """Run the admission webhook."""
    from pydantic import ValidationError

    from webhook.schema import explain
    from webhook.server import run
    from webhook.server.settings import Settings

    try:
        settings = Settings(**flags)
    except ValidationError as failure:
        path, problem = next(explain(failure))
        flag, _, rest = problem.partition(":")
        raise click.UsageError(f"--{flag.replace('_', '-')}:{rest}" if path else problem) from None
    if settings.policies is None:
        _announce_built_in()
    run.serve(settings)


def main() -> None:
    sys.setrecursionlimit(_RECURSION_LIMIT)
    # For a Service named podkeel, Kubernetes sets PODKEEL_PORT=tcp://... in every pod beside it.
    for variable in ("PODKEEL_PORT", "PODKEEL_METRICS_PORT"):
        if os.environ.get(variable, "").startswith("tcp://"):
            del os.environ[variable]
    try:
        podkeel(prog_name="podkeel")
    except PodkeelError as error:
        for line in str(error).split("\n"):
            click.echo(f"podkeel: {printable(line)}", err=True)
        sys.exit(2)
