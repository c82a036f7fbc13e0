"""Picks a context from kubeconfig files by kubectl's rules, which the Python client's are not."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml
from msgspec import field

from webhook.errors import PodkeelError
from webhook.kube.objects import Json, without_nulls
from webhook.text import printable, suggestion


class KubeconfigError(PodkeelError):
    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class _Section(msgspec.Struct, rename="kebab", omit_defaults=True):
    pass


class Cluster(_Section):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[Json] = []


class AuthProvider(_Section):
    name: str = ""
    config: dict[str, str] = {}


class User(_Section):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Json | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Named(_Section):
    name: str = ""
    cluster: Cluster = field(default_factory=Cluster)
    user: User = field(default_factory=User)
    context: Context = field(default_factory=Context)


class _File(_Section):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


class Choice(NamedTuple):
    name: str
    context: Context
    cluster: Cluster
    user: User


def locations(given: Path | None) -> list[Path]:
    if given:
        return [given]
    if listed := os.environ.get("KUBECONFIG"):
        return [Path(each) for each in listed.split(os.pathsep) if each]
    return [Path("~/.kube/config").expanduser()]


def choose(paths: list[Path], name: str | None) -> Choice:
    """The first file to set the current context, or to define a name, wins."""
    files = [_read(path) for path in paths]
    name = name or next((file.current_context for file in files if file.current_context), "")
    if not name:
        raise KubeconfigError("the kubeconfig has no current context; choose one with --context")

    def find(kind: str, wanted: str) -> _Named:
        entries: list[_Named] = [*getattr(file, f"{kind}s") for file in files]
        if found := next((each for each in entries if each.name == wanted), None):
            return found
        hint = suggestion(wanted, [each.name for each in entries])
        raise KubeconfigError(f'the kubeconfig has no {kind} "{wanted}"{hint}')

    context = find("context", name).context
    user = find("user", context.user).user if context.user else User()
    return Choice(name, context, find("cluster", context.cluster).cluster, user)


def _read(path: Path) -> _File:
    try:
        written: Any = yaml.safe_load(path.read_bytes())
        file = msgspec.convert(without_nulls({} if written is None else written), _File)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The YAML parser's message quotes the file, which holds credentials.
        is_shown = isinstance(error, msgspec.ValidationError)
        problem = f"cannot be used: {error}" if is_shown else "is not valid YAML"
        raise KubeconfigError(f"kubeconfig {path} {problem}") from None
    except OSError as error:
        raise KubeconfigError(f"cannot read kubeconfig {path}: {error.strerror}") from None
    for entries in (file.clusters, file.users, file.contexts):
        seen = set()
        for entry in entries:
            if entry.name in seen:
                raise KubeconfigError(f'kubeconfig {path} defines "{entry.name}" twice')
            seen.add(entry.name)
            _resolve_paths(entry.cluster, entry.user, path.absolute().parent)
    return file


def _resolve_paths(cluster: Cluster, user: User, folder: Path) -> None:
    def resolved(path: str) -> str:
        return path and os.path.normpath(folder / path)

    cluster.certificate_authority = resolved(cluster.certificate_authority)
    user.client_certificate = resolved(user.client_certificate)
    user.client_key = resolved(user.client_key)
    user.token_file = resolved(user.token_file)
    if user.exec and os.sep in (command := str(user.exec.get("command"))):
        user.exec["command"] = resolved(command)
