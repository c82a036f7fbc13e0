"""The flags that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click
from pydantic import BaseModel, ValidationError

from webhook.commands.terminal import say
from webhook.files.models import explain
from webhook.policy import loader
from webhook.policy.loader import PolicySet


class _WholePath(click.Path):
    # No path holds this, so a variable is never split.
    envvar_list_splitter = "\0"


PATH = _WholePath(path_type=Path)
BUILT_IN_NOTICE = "no --policies; using the built-in policy (the default rules, enforce)"


def _one_path(_context: object, _option: object, paths: tuple[Path, ...]) -> Path | None:
    if len(paths) > 1:
        raise click.BadParameter("takes one path; put the files in one folder and name that")
    return paths[0] if paths else None


def setting[Command: Callable[..., Any]](
    flag: str, help: str, **options: Any
) -> Callable[[Command], Command]:
    """A flag that also has a PODKEEL_* variable."""
    variable = "PODKEEL_" + flag.removeprefix("--").replace("-", "_").upper()
    if flag == "--policies":
        # If the last one won, as with other flags, the first one's denials would be lost unseen.
        default = [options["default"]] if options.get("default") else []
        options |= {"multiple": True, "default": default, "callback": _one_path}
    return click.option(flag, envvar=variable, show_envvar=True, help=help, **options)


policies = setting("--policies", "A policy file or a folder of them.", type=PATH)
audit_only = setting(
    "--audit-only", "Change and deny nothing, whatever the policies say.", is_flag=True
)
own_namespace = setting(
    "--own-namespace", "Where podkeel is installed, which it never touches.", default="podkeel"
)


def connection[Command: Callable[..., Any]](command: Command) -> Command:
    for option in (
        setting("--webhook-configuration", "The release's, if a namespace has several."),
        setting(
            "--own-namespace", "Where podkeel is installed, if in several. It is never touched."
        ),
        click.option("--context", help="The kubeconfig context to use."),
        setting(
            "--kubeconfig", "As with kubectl: KUBECONFIG or ~/.kube/config by default.", type=PATH
        ),
    ):
        command = option(command)
    return command


def cluster[Command: Callable[..., Any]](command: Command) -> Command:
    scope = click.option("-n", "--namespace", help="Only this namespace. All by default.")
    return scope(connection(command))


def load_policies(path: Path | None) -> PolicySet:
    if path is None:
        say(BUILT_IN_NOTICE)
    return loader.load(path) if path else loader.built_in()


def from_fields[Settings: BaseModel](
    model: type[Settings],
) -> Callable[[Callable[[Settings], None]], Callable[..., None]]:
    """One flag for each of the model's fields. The command is called with the checked model."""

    def decorate(body: Callable[[Settings], None]) -> Callable[..., None]:
        @functools.wraps(body)
        def command(**given: Any) -> None:
            try:
                settings = model(**given)
            except ValidationError as failure:
                path, problem = next(explain(failure))
                name, _, rest = problem.partition(":")
                raise click.UsageError(f"{_flag(name)}:{rest}" if path else problem) from None
            body(settings)

        for name, field in reversed(model.model_fields.items()):
            types = (field.annotation, *get_args(field.annotation))
            options: dict[str, Any] = {"default": field.default}
            if bool in types:
                options["is_flag"] = True
            else:
                options["type"] = PATH if Path in types else int if int in types else str
            setting(_flag(name), field.description or "", **options)(command)
        return command

    return decorate


def _flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"
