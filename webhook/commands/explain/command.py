"""The flags of `podkeel explain`."""

from pathlib import Path

import click
import msgspec

from webhook.cluster.inventory import Inventory
from webhook.commands import flags
from webhook.commands.explain import target
from webhook.commands.explain.inquiry import Inquiry
from webhook.commands.explain.output import as_text
from webhook.commands.installed import connect, find_enforcement
from webhook.commands.survey import Survey
from webhook.commands.terminal import Terminal, print_json
from webhook.errors import PodkeelError


def _kind_and_name(_context: object, _argument: object, written: str) -> tuple[str, str]:
    kind, _, name = written.partition("/")
    if not (kind and name.strip(".")):
        raise click.BadParameter("name the kind too, as in deployment/web")
    return kind, name


@click.command("explain")
@click.argument("what", metavar="KIND/NAME", callback=_kind_and_name)
@click.option("-n", "--namespace", help="The context's by default.")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text")
@flags.policies
@flags.connection
def command(
    what: tuple[str, str],
    namespace: str | None,
    output: str,
    policies: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    own_namespace: str | None,
    webhook_configuration: str | None,
) -> None:
    """Say why a live workload's pods got what they did, are Pending, or are uneven."""
    client = connect(kubeconfig, context)
    namespace = namespace or client.namespace
    enforcement = find_enforcement(client, policies, own_namespace, webhook_configuration)
    survey = Survey(Inventory(client, namespace), enforcement)
    try:
        explanation = Inquiry(survey, target.find(survey, namespace, *what)).run()
    except msgspec.ValidationError as error:
        # The API server does not check a Rollout's template.
        raise PodkeelError(f"{'/'.join(what)} is not valid: {error}") from None
    if output == "json":
        print_json(explanation)
    else:
        terminal = Terminal()
        terminal.show(as_text(explanation, terminal))
