"""The `podkeel` command. Each command imports what it needs, so that `check` starts quickly."""

import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from webhook.errors import PodkeelError, SeveralErrors
from webhook.text import count, printable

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


_audit_only = _setting(
    "--audit-only", "Change and deny nothing, whatever the policies say.", is_flag=True
)
_own_namespace = _setting(
    "--own-namespace", "Where podkeel is installed, which it never touches.", default="podkeel"
)


def _cluster_options(command: _Command) -> _Command:
    for option in (
        _own_namespace,
        click.option("-n", "--namespace", help="Only this namespace. All by default."),
        click.option("--context", help="The kubeconfig context to use."),
        _setting(
            "--kubeconfig", "As with kubectl: KUBECONFIG or ~/.kube/config by default.", type=_PATH
        ),
    ):
        command = option(command)
    return command


def _say(*messages: object) -> None:
    for message in messages:
        lines = str(message).split("\n") if isinstance(message, SeveralErrors) else [str(message)]
        for line in lines:
            click.echo(f"podkeel: {printable(line)}", err=True)


def _announce_built_in() -> None:
    _say("no --policies; using the built-in policy (all rules, enforce)")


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
@_audit_only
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


def _labels(_context: object, _option: object, written: tuple[str, ...]) -> dict[str, str]:
    pairs = [pair.strip().partition("=") for each in written for pair in each.split(",")]
    if not all(key and equals for key, equals, _ in pairs):
        raise click.BadParameter("must be KEY=VALUE")
    return {key: value for key, _, value in pairs}


def _minor_version(_context: object, _option: object, written: str | None) -> int | None:
    from webhook.schema import minor_version

    try:
        return minor_version(written) if written else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _print_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2))


@podkeel.command()
@click.argument("paths", nargs=-1, required=True, type=_PATH, metavar="PATH...|-")
@_policies
@click.option("-o", "--output", type=click.Choice(["text", "json", "sarif"]), default="text")
@click.option("-n", "--namespace", default="default", help="For manifests that name none.")
@click.option(
    "-l",
    "--namespace-label",
    "namespace_labels",
    multiple=True,
    callback=_labels,
    metavar="KEY=VALUE",
    help="A label of every namespace, such as podkeel.dev/mode=enforce.",
)
@click.option(
    "--kubernetes-version",
    "minor_version",
    callback=_minor_version,
    help="Such as 1.34. A current one by default.",
)
@click.option("--karpenter", "has_karpenter", is_flag=True, help="The cluster runs Karpenter.")
@_own_namespace
@click.option("-q", "--quiet", is_flag=True, help="Show only denials and warnings.")
@click.option("--skip-other-files", is_flag=True, help="Pass over YAML that is not a manifest.")
def check(
    paths: tuple[Path, ...],
    policies: Path | None,
    output: str,
    quiet: bool,
    skip_other_files: bool,
    **assumptions: Any,
) -> None:
    """Show what would be changed or denied in files, folders or standard input.

    Exits with 1 if anything would be denied, and 2 for bad input.
    """
    from webhook.commands.check import output as formats
    from webhook.commands.check import run
    from webhook.commands.terminal import Terminal

    policy_set = _load_policies(policies)
    # Nearly all that is read is kept, so collecting would only walk it again and again.
    gc.disable()
    manifests = run.read(paths, skip_other_files)
    results = run.decide(manifests, policy_set, run.Assumptions(**assumptions))
    if output == "text":
        terminal = Terminal()
        terminal.show(formats.as_text(results, terminal, quiet))
    else:
        as_data = formats.as_json if output == "json" else formats.as_sarif
        _print_json(as_data(results, manifests.errors))
    _say(*manifests.errors)
    sys.exit(2 if manifests.errors else int(not all(result.decision.allowed for result in results)))


@podkeel.command()
@click.argument("paths", nargs=-1, required=True, type=_PATH, metavar="PATH...")
@click.option("-v", "--verbose", is_flag=True, help="Also list the cases that pass.")
def test(paths: tuple[Path, ...], verbose: bool) -> None:
    """Run policy tests. Exits with 1 if a case fails, and 2 for bad input."""
    from webhook.commands import policy_tests
    from webhook.commands.terminal import Terminal

    totals = policy_tests.run(paths, Terminal(), verbose)
    _say(*totals.problems)
    sys.exit(2 if totals.problems else int(totals.failed > 0))


@podkeel.command()
def schema() -> None:
    """Print the JSON Schema of policy files, for editors."""
    from webhook.policy.format import json_schema

    _print_json(json_schema())


@podkeel.command()
@_policies
@_cluster_options
@click.option("-o", "--output", type=click.Choice(["text", "json", "html"]), default="text")
@click.option("--publish", is_flag=True, help="Also write a Report to each namespace.")
def scan(
    policies: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    own_namespace: str,
    output: str,
    publish: bool,
) -> None:
    """Report how a live cluster is spread, and what holds its nodes."""
    from webhook.cluster.client import Client
    from webhook.cluster.inventory import Inventory
    from webhook.commands.progress import progress_bar
    from webhook.commands.scan import output as formats
    from webhook.commands.scan import publish as reports
    from webhook.commands.scan.collect import Scan
    from webhook.commands.terminal import Terminal

    policy_set = _load_policies(policies)
    client = Client.connect(kubeconfig, context)
    if publish:
        reports.require_crd(client)
    with progress_bar() as progress:
        report = Scan(Inventory(client, namespace, progress), policy_set, own_namespace).run()
    terminal = Terminal()
    if output == "text":
        terminal.show(formats.as_text(report, terminal))
    else:
        pieces = formats.as_json(report) if output == "json" else formats.as_html(report)
        sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
        _say(*(f"not seen: {each}" for each in report.unseen))
    if publish:
        written, removed, failures = reports.publish(client, report)
        _say(f"Reports: {written} written, {removed} removed", *failures)
        sys.exit(2 if failures else 0)


@podkeel.command()
@_policies
@_cluster_options
@_audit_only
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
def expire(
    policies: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    own_namespace: str,
    audit_only: bool,
    dry_run: bool,
) -> None:
    """Remove eviction blockers from pods that have run longer than expireAfter."""
    from webhook.cluster.client import Client
    from webhook.cluster.inventory import Inventory
    from webhook.commands import expire as command
    from webhook.engine import Engine

    policy_set = _load_policies(policies)
    if not policy_set.has_expiry:
        _say("no policy sets expireAfter, so there is nothing to do")
        return
    inventory = Inventory(Client.connect(kubeconfig, context), namespace, lambda *_: None)
    engine = Engine(policy_set, own_namespace=own_namespace, audit_only=audit_only)
    removed, has_failed = 0, False
    for outcome in command.expire(inventory, engine, dry_run):
        click.echo(printable(outcome.message), err=outcome.failed)
        removed, has_failed = removed + outcome.removed, has_failed or outcome.failed
    click.echo(f"{count(removed, 'blocker')} removed")
    sys.exit(2 if has_failed else 0)


def main() -> None:
    sys.setrecursionlimit(_RECURSION_LIMIT)
    # For a Service named podkeel, Kubernetes sets PODKEEL_PORT=tcp://... in every pod beside it.
    for variable in ("PODKEEL_PORT", "PODKEEL_METRICS_PORT"):
        if os.environ.get(variable, "").startswith("tcp://"):
            del os.environ[variable]
    try:
        podkeel(prog_name="podkeel")
    except PodkeelError as error:
        _say(error)
        sys.exit(2)
