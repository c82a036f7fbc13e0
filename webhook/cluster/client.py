"""Calls the API server through the `kubernetes` client, whose typed models would cost 90 MiB."""

import logging
import re
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import urllib3
from kubernetes.client import ApiException
from kubernetes.config import ConfigException

from webhook.cluster.access import Access, as_kubectl_would, as_the_pod
from webhook.cluster.access import is_in_cluster as is_in_cluster
from webhook.cluster.transport import api_client
from webhook.errors import PodkeelError
from webhook.kube.lenient import decode_stored
from webhook.kube.objects import Fields, Json
from webhook.text import clip, printable

logger = logging.getLogger(__name__)

Query = dict[str, str | int]

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

_JSON = "application/json"
_METADATA_ONLY = "application/json;as={};g=meta.k8s.io;v=v1,application/json"
# etcd counts the whole rest of a list for each page, so smaller pages make long lists quadratic.
_PAGE_SIZE = 500
_PAGE_ATTEMPTS = 3
# As in kubectl.
_MOST_RETRIES_ON_REQUEST = 10
_WATCH_SECONDS = 60


class ClusterError(PodkeelError):
    """`status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0, resume_token: str = "") -> None:
        super().__init__(printable(clip(message, 400)))
        self.status = status
        self.resume_token = resume_token
        # Whether the server asked for a longer pause than the call could make.
        self.wants_patience = False


class ListMetadata(Fields):
    resource_version: str = ""
    resume_token: str = msgspec.field(default="", name="continue")
    remaining_item_count: int | None = None


class Page[Item](Fields):
    metadata: ListMetadata
    items: list[Item] | None = None


class _Failure(Fields):
    message: str = ""
    code: int = 0
    metadata: ListMetadata = msgspec.field(default_factory=ListMetadata)


class _Event(Fields):
    type: str
    object: msgspec.Raw


def decode_item[Item](raw: msgspec.Raw, as_type: type[Item], path: str) -> Item | None:
    """None for an object that cannot be read even in part, which must not hide the others."""
    try:
        return decode_stored(raw, as_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        logger.warning("leaving out an object of %s: %s", path, printable(clip(str(error), 200)))
        return None


def _decode_page[Item](body: bytes, item_type: type[Item], path: str) -> Page[Item]:
    try:
        return msgspec.json.decode(body, type=Page[item_type])  # type: ignore[valid-type]
    except msgspec.DecodeError, UnicodeError:
        page = msgspec.json.decode(body, type=Page[msgspec.Raw])
    items = (decode_item(raw, item_type, path) for raw in page.items or ())
    return Page(page.metadata, [item for item in items if item is not None])


def one_ahead[Item](pages: Iterator[Page[Item]]) -> Iterator[Page[Item]]:
    """The API server prepares the next page while the caller works through this one."""
    page = next(pages)
    with ThreadPoolExecutor(1) as reader:
        while page.metadata.resume_token:
            following = reader.submit(next, pages)
            yield page
            page = following.result()
    yield page


def _seconds_to_wait(response: urllib3.HTTPResponse) -> int | None:
    asked = response.headers.get("Retry-After", "")
    is_busy = response.status == 429 or response.status >= 500
    return int(asked) if is_busy and re.fullmatch("[0-9]{1,9}", asked) else None


class Client:
    def __init__(self, access: Access) -> None:
        self._api = api_client(access.configuration)
        self._impersonation = access.impersonation
        self.host: str = access.configuration.host
        self.namespace = access.namespace
        # Which cluster this reaches, and as whom; safe to print.
        self.description = access.description

    @classmethod
    def connect(cls, kubeconfig: Path | None = None, context: str | None = None) -> Client:
        """By kubectl's conventions: the file given, KUBECONFIG, ~/.kube/config, then the pod's."""
        return cls(as_kubectl_would(kubeconfig, context))

    @classmethod
    def in_cluster(cls) -> Client:
        return cls(as_the_pod())

    def get[Item](self, path: str, as_type: type[Item], timeout: float = 10) -> Item | None:
        """None if there is no such object."""
        try:
            with self._call("GET", path, timeout=timeout) as response:
                return decode_stored(response.data, as_type)
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    def write(
        self,
        method: str,
        path: str,
        body: Json | list[Json] | None = None,
        content_type: str = _JSON,
        query: Query | None = None,
    ) -> Json:
        with self._call(method, path, query, body=body, content_type=content_type) as response:
            return msgspec.json.decode(response.data, type=Json)

    def pages[Item](
        self,
        path: str,
        item_type: type[Item],
        query: Query | None = None,
        *,
        metadata_only: bool = False,
        timeout: float = 60,
        attempts: int = _PAGE_ATTEMPTS,
    ) -> Iterator[Page[Item]]:
        accept = _METADATA_ONLY.format("PartialObjectMetadataList") if metadata_only else _JSON
        query = {"limit": _PAGE_SIZE, **(query or {})}
        failures = 0
        while True:
            try:
                with self._call("GET", path, query, accept=accept, timeout=timeout) as response:
                    page = _decode_page(response.data, item_type, path)
            except ClusterError as error:
                failures += 1
                is_passing = error.status in (0, 429) or error.status >= 500
                is_passing = is_passing and not error.wants_patience
                if failures >= attempts or not (is_passing or error.resume_token):
                    raise
                if error.resume_token:
                    # The page token expired; this one goes on from the same key, so none is missed.
                    query["continue"] = error.resume_token
                else:
                    time.sleep(failures / 2)
                continue
            failures = 0
            yield page
            if not page.metadata.resume_token:
                return
            query["continue"] = page.metadata.resume_token

    def watch(
        self, path: str, query: Query, since: str, *, metadata_only: bool = False
    ) -> Iterator[tuple[str, msgspec.Raw]]:
        """Each event's type and object, until the server ends the watch."""
        accept = _METADATA_ONLY.format("PartialObjectMetadata") if metadata_only else _JSON
        query = query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "timeoutSeconds": _WATCH_SECONDS,
        }
        # The longer client timeout notices a connection that died without closing.
        with self._call("GET", path, query, accept=accept, timeout=_WATCH_SECONDS + 10) as response:
            for line in response:
                event = msgspec.json.decode(line, type=_Event)
                if event.type == "ERROR":
                    failure = msgspec.json.decode(event.object, type=_Failure)
                    raise ClusterError(failure.message, failure.code)
                yield event.type, event.object

    @contextmanager
    def _call(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        body: Json | list[Json] | None = None,
        content_type: str = _JSON,
        accept: str = _JSON,
        timeout: float = 10,
    ) -> Generator[urllib3.HTTPResponse]:
        try:
            method, url, headers, *rest = self._api.param_serialize(
                method,
                path,
                query_params=list((query or {}).items()),
                header_params={"Accept": accept, "Content-Type": content_type},
                body=body,
                auth_settings=["BearerToken"],
            )
            headers = urllib3.HTTPHeaderDict([*headers.items(), *self._impersonation])
            with self._send((method, url, headers, *rest), timeout) as response:
                yield response
        except (urllib3.exceptions.HTTPError, ApiException, OSError) as error:
            cause = getattr(error, "reason", None) or error.__cause__ or error
            raise ClusterError(f"cannot reach the API server at {self.host}: {cause}") from None
        except (msgspec.DecodeError, ConfigException) as error:
            raise ClusterError(f"cannot read {path} from {self.host}: {error}") from None

    def _send(self, request: tuple[Any, ...], timeout: float) -> urllib3.HTTPResponse:
        """Pauses and tries again as Retry-After asks, for as long as the timeout allows."""
        deadline, retries = time.monotonic() + timeout, 0
        while True:
            response: urllib3.HTTPResponse = self._api.call_api(
                *request, _request_timeout=(min(timeout, 5), timeout)
            ).response
            if response.status < 300:
                return response
            with response:
                refusal = self._refusal(response.status, response.data)
            pause, retries = _seconds_to_wait(response), retries + 1
            if pause is None:
                raise refusal
            if retries > _MOST_RETRIES_ON_REQUEST or time.monotonic() + pause >= deadline:
                refusal.wants_patience = True
                raise refusal
            time.sleep(pause)

    def _refusal(self, status: int, body: bytes) -> ClusterError:
        if status == 401:
            problem = "the credentials are wrong or have expired"
            return ClusterError(f"{self.host} answered 401 Unauthorized: {problem}", status)
        try:
            failure = msgspec.json.decode(body, type=_Failure)
        except msgspec.DecodeError:
            failure = _Failure(body[:200].decode(errors="replace").strip())
        message = f"the API server answered {status}: {failure.message}"
        return ClusterError(message, status, failure.metadata.resume_token)
