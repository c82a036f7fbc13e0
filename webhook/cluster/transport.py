"""TLS and proxies on the way to the API server, where Python's defaults differ from kubectl's."""

import os
import re
import ssl
from typing import Any
from urllib.parse import unquote, urlsplit

from kubernetes.client import ApiClient
from urllib3 import disable_warnings
from urllib3.exceptions import InsecureRequestWarning
from urllib3.util import create_urllib3_context, make_headers

from webhook.cluster.kubeconfig import KubeconfigError

_LOOPBACK = re.compile(r"localhost|::1|127(\.[0-9]+){3}")


def use_proxy(configuration: Any, proxy_url: str) -> None:
    """`proxy_url` is the kubeconfig's, which holds whatever the environment says."""
    server = urlsplit(configuration.host)
    if proxy_url:
        configuration.no_proxy = ""
    elif not _LOOPBACK.fullmatch(server.hostname or ""):
        configuration.no_proxy = _variable("no_proxy")
        proxy_url = _variable(f"{server.scheme}_proxy")
    if not proxy_url:
        configuration.proxy = None
        return
    proxy = urlsplit(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
    if proxy.scheme in ("socks5", "socks5h"):
        # kubectl lets the proxy resolve the server's name.
        proxy = proxy._replace(scheme="socks5h")
    elif proxy.scheme not in ("http", "https"):
        raise KubeconfigError(f"a proxy must be http, https or socks5, not {proxy.scheme}")
    elif proxy.username:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        configuration.proxy_headers = make_headers(proxy_basic_auth=login)
    configuration.proxy = proxy.geturl()


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def api_client(configuration: Any) -> Any:
    configuration.retries = False
    configuration.connection_pool_maxsize = 32
    api = ApiClient(configuration)
    api.user_agent = "podkeel"
    if not configuration.verify_ssl:
        # The client's description says it once.
        disable_warnings(InsecureRequestWarning)
    if configuration.host.startswith("https:"):
        # The CA file stays with the pool, which reads it anew for each connection.
        api.rest_client.pool_manager.connection_pool_kw.update(
            ssl_context=_tls_context(configuration), cert_file=None, key_file=None
        )
    return api


def _tls_context(configuration: Any) -> ssl.SSLContext:
    checks = ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE
    context = create_urllib3_context(cert_reqs=checks)
    # Strict checks, Python's default, refuse the CAs of older EKS and GKE clusters.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # kubectl trusts each certificate in the CA file, be it a root or not.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not configuration.ssl_ca_cert:
        context.load_default_certs()
    if configuration.cert_file:
        try:
            context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
        except OSError as error:
            raise KubeconfigError(f"cannot use the client certificate and key: {error}") from None
    return context
