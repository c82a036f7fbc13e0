"""Where the API server is and who podkeel is to it: as with kubectl, or not at all."""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import msgspec
from kubernetes import config
from kubernetes.client import Configuration
from msgspec.structs import replace

from webhook.cluster.kubeconfig import Choice, Cluster, KubeconfigError, User, choose, locations
from webhook.cluster.transport import use_proxy
from webhook.text import printable

_OWN_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Access(NamedTuple):
    configuration: Any
    namespace: str
    description: str
    impersonation: tuple[tuple[str, str], ...] = ()


def is_in_cluster() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ and _OWN_NAMESPACE_FILE.exists()


def as_the_pod() -> Access:
    configuration = Configuration()
    try:
        config.load_incluster_config(configuration)
        namespace = _OWN_NAMESPACE_FILE.read_text().strip()
    except (config.ConfigException, OSError) as error:
        raise KubeconfigError(f"cannot use the pod's service account: {error}") from None
    use_proxy(configuration, "")
    return Access(configuration, namespace, f"{configuration.host} as the pod's service account")


def as_kubectl_would(kubeconfig: Path | None, context: str | None) -> Access:
    wanted = locations(kubeconfig)
    found = [path for path in wanted if os.path.lexists(path)]
    if not found:
        if not (kubeconfig or context) and is_in_cluster():
            return as_the_pod()
        where = os.pathsep.join(map(str, wanted))
        raise KubeconfigError(f"no kubeconfig at {where}; set KUBECONFIG or --kubeconfig")
    choice = choose(found, context)
    try:
        if problem := next(_problems(choice.cluster, choice.user), None):
            raise ValueError(problem)
        configuration = _configure(choice.cluster, _credentials(choice.cluster, choice.user))
    except (config.ConfigException, OSError, TypeError, ValueError, AttributeError) as error:
        raise KubeconfigError(f'cannot use context "{choice.name}": {error}') from None
    namespace = choice.context.namespace or "default"
    return Access(configuration, namespace, _describe(choice), tuple(_impersonation(choice.user)))


def _problems(cluster: Cluster, user: User) -> Iterator[str]:
    """What kubectl refuses, and what its versions disagree on."""
    server = urlsplit(cluster.server)
    if server.scheme not in ("http", "https") or not server.hostname or server.username:
        yield "server must be a URL such as https://host:6443, with no user in it"
    authority = cluster.certificate_authority or cluster.certificate_authority_data
    token = user.token or user.token_file
    for first, second, names in (
        (authority, cluster.insecure_skip_tls_verify, "a CA and insecure-skip-tls-verify"),
        (cluster.certificate_authority, cluster.certificate_authority_data, "a CA file and data"),
        (user.client_certificate, user.client_certificate_data, "a certificate file and data"),
        (user.client_key, user.client_key_data, "a key file and data"),
        (user.token, user.token_file, "token and tokenFile"),
        (token, user.username or user.password, "a token and a password"),
        (user.auth_provider, user.exec or token, "auth-provider and other credentials"),
    ):
        if first and second:
            yield f"it has both {names}"
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        yield "as-uid, as-groups and as-user-extra need as"
    provider = user.auth_provider
    if provider and provider.name != "oidc":
        yield f"auth-provider {provider.name} is gone from kubectl; use its exec plugin"
    if provider and not provider.config.get("id-token"):
        yield "it has no id-token; run any kubectl command to get one"


def _credentials(cluster: Cluster, user: User) -> User:
    if urlsplit(cluster.server).scheme == "http":
        return User()
    if user.auth_provider:
        # The client's own refresh skips TLS verification, and uses up kubectl's refresh token.
        user = replace(user, token=user.auth_provider.config["id-token"], auth_provider=None)
    has_certificate = user.client_certificate or user.client_certificate_data
    return replace(user, exec=None) if has_certificate or user.username else user


def _configure(cluster: Cluster, user: User) -> Any:
    # Each value has been checked, and the client gets no second context to prefer.
    only = {
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": msgspec.to_builtins(cluster)}],
        "users": [{"name": "only", "user": msgspec.to_builtins(user)}],
    }
    configuration = Configuration()
    with _logged_errors() as errors:
        config.load_kube_config_from_dict(only, None, configuration, persist_config=False)
    if errors:
        raise ValueError(f"cannot get credentials: {errors[0].getMessage().strip()}")
    if user.token_file:

        def read_token(configuration: Any) -> None:
            token = Path(user.token_file).read_text().strip()
            configuration.api_key["BearerToken"] = f"Bearer {token}"

        configuration.refresh_api_key_hook = read_token
    use_proxy(configuration, cluster.proxy_url)
    return configuration


@contextmanager
def _logged_errors() -> Generator[list[logging.LogRecord]]:
    """When a credential plugin fails, the client only logs it, and goes on as nobody."""
    handler = BufferingHandler(capacity=100)
    handler.setLevel(logging.ERROR)
    logging.root.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logging.root.removeHandler(handler)


def _impersonation(user: User) -> Iterator[tuple[str, str]]:
    headers = [("User", user.as_user), ("Uid", user.as_uid)]
    headers += [("Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Extra-{quote(key, safe='')}", value) for value in values]
    # The API server reads UTF-8, and http.client writes Latin-1.
    return (
        (f"Impersonate-{name}", value.encode().decode("latin-1"))
        for name, value in headers
        if value
    )


def _describe(choice: Choice) -> str:
    who = f"user {choice.context.user}" if choice.context.user else "no user"
    if choice.user.as_user:
        who += f", as {choice.user.as_user}"
    if choice.cluster.insecure_skip_tls_verify:
        who += ", TLS not verified"
    return printable(f"context {choice.name} ({choice.cluster.server}, {who})")
