"""Where objects live in the API."""

from urllib.parse import quote

from webhook.workload import GROUPS

NAMESPACES = "/api/v1/namespaces"
NODES = "/api/v1/nodes"
PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"


def api_path(api_version: str, plural: str, namespace: str | None = None, name: str = "") -> str:
    root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"{root}{scope}/{plural}/{quote(name, safe='')}".removesuffix("/")


def workload_path(kind: str, namespace: str | None, name: str = "") -> str:
    version = "v1alpha1" if kind == "Rollout" else "v1"
    api_version = f"{GROUPS[kind]}/{version}".removeprefix("/")
    return api_path(api_version, f"{kind.lower()}s", namespace, name)
