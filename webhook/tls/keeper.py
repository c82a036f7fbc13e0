"""Self-managed certificates: keeps the Secret, both caBundles and the served pair in step.

Every replica runs this. They agree because each write names the version that it read.
"""

import logging
import time
from base64 import b64encode
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from cryptography.x509 import Certificate

from webhook.background import Background
from webhook.cluster.client import APPLY_PATCH, JSON_PATCH, MERGE_PATCH, Client, ClusterError
from webhook.cluster.mirror import ByName, Mirror, Named, named
from webhook.cluster.paths import api_path
from webhook.kube.objects import Fields, Json, Metadata
from webhook.tls import issuing, rotation
from webhook.tls.configurations import COLLECTIONS, Configuration, read_configurations
from webhook.tls.rotation import Lifetimes, Material
from webhook.tls.serving import ServingCertificate

logger = logging.getLogger(__name__)

_MANAGER = {"fieldManager": "podkeel"}


class Names(NamedTuple):
    namespace: str
    secret: str
    service: str
    configuration: str


class _Secret(Fields):
    metadata: Metadata
    data: dict[str, bytes] = {}


class Keeper:
    def __init__(
        self,
        background: Background,
        client: Client,
        names: Names,
        lifetimes: Lifetimes,
        certificate: ServingCertificate,
    ) -> None:
        self._client = client
        self._names = names
        self._lifetimes = lifetimes
        self._certificate = certificate
        self._hosts = [f"{names.service}.{names.namespace}.svc"]
        self._secret_path = api_path("v1", "secrets", names.namespace, names.secret)
        self._published_since: dict[Certificate, float] = {}
        self._authority: Certificate | None = None
        self.is_ready = False
        task = background.repeat("keep the certificate current", self._step)
        # Watches only say when to look. Live reads keep replicas from undoing each other.
        watched = dict.fromkeys(COLLECTIONS, names.configuration)
        watched[api_path("v1", "secrets", names.namespace)] = names.secret
        for path, name in watched.items():
            versions: ByName[Named, str] = ByName(
                lambda found, _: found.metadata.resource_version, lambda _: task.wake()
            )
            Mirror(background, client, path, Named, versions, named(name))

    def _step(self) -> float:
        # Bounds the rate of writes if another controller keeps overwriting ours.
        time.sleep(0.02)
        try:
            self._reconcile()
        except ClusterError as error:
            if error.status != 409:
                raise
            return 0.05
        return self._lifetimes.settling / 2

    def _reconcile(self) -> None:
        # Configurations first: a Secret that changes after this read also changes their version.
        configurations = read_configurations(self._client, self._names.configuration)
        bundles = [w.client_config.ca_bundle for c in configurations.values() for w in c.webhooks]
        published = [issuing.read_bundle(bundle) for bundle in dict.fromkeys(bundles)]
        self._note_published(published)
        secret = self._client.get(self._secret_path, _Secret) or self._create_secret()
        # After a start, or a deleted or restored Secret, replicas may serve another CA's leaf.
        is_known = self._authority in issuing.read_bundle(secret.data.get("ca.crt", b""))[:1]
        material = rotation.advance(
            secret.data,
            [] if is_known else [*bundle for bundle in published],
            self._is_trusted,
            self._hosts,
            self._lifetimes,
            datetime.now(UTC),
        )
        data = material.secret_data()
        if not data.items() <= secret.data.items():
            version = {"resourceVersion": secret.metadata.resource_version}
            encoded = {key: b64encode(value).decode() for key, value in data.items()}
            body = {"metadata": version, "data": encoded}
            self._client.write("PATCH", self._secret_path, body, MERGE_PATCH, {**_MANAGER})
            logger.info("updated the certificates in Secret %s", self._names.secret)
        for path, configuration in configurations.items():
            self._publish(path, configuration, data["ca.crt"])
        self._authority = material.authority.certificate
        self._serve(material, has_callers=bool(bundles))

    def _note_published(self, bundles: list[list[Certificate]]) -> None:
        everywhere = set.intersection(*map(set, bundles)) if bundles else set()
        now = time.monotonic()
        self._published_since = {ca: self._published_since.get(ca, now) for ca in everywhere}

    def _is_trusted(self, authority: Certificate) -> bool:
        now = time.monotonic()
        return now - self._published_since.get(authority, now) >= self._lifetimes.settling

    def _create_secret(self) -> _Secret:
        names = self._names
        metadata: Json = {"name": names.secret, "labels": {"app.kubernetes.io/name": "podkeel"}}
        service = self._client.get(
            api_path("v1", "services", names.namespace, names.service), Named
        )
        if service is None:
            raise ClusterError(f"Service {names.namespace}/{names.service} does not exist")
        # Owned by the Service, the Secret goes when podkeel is uninstalled.
        owner = {"apiVersion": "v1", "kind": "Service", "name": names.service}
        metadata["ownerReferences"] = [{**owner, "uid": service.metadata.uid}]
        # Unlike POST, an apply can be granted for one name, so podkeel can create no other Secret.
        body = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        created = self._client.write("PATCH", self._secret_path, body, APPLY_PATCH, {**_MANAGER})
        return msgspec.convert(created, _Secret)

    def _publish(self, path: str, configuration: Configuration, bundle: bytes) -> None:
        value = b64encode(bundle).decode()
        patch: list[Json] = [
            {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": value}
            for index, webhook in enumerate(configuration.webhooks)
            if webhook.client_config.ca_bundle != bundle
        ]
        if patch:
            version = configuration.metadata.resource_version
            patch.append({"op": "replace", "path": "/metadata/resourceVersion", "value": version})
            self._client.write("PATCH", path, patch, JSON_PATCH, {**_MANAGER})
            logger.info("set the caBundle of %s", path.partition("/v1/")[2])

    def _serve(self, material: Material, has_callers: bool) -> None:
        leaf, current = material.leaf, self._certificate.pem
        if leaf.pem() != current:
            serving = issuing.read_bundle(current.chain)[0] if current else None
            can_wait = (
                has_callers
                and serving is not None
                and issuing.is_valid(serving, datetime.now(UTC))
                and any(issuing.is_issued_by(serving, ca) for ca in material.bundle)
            )
            signers = [ca for ca in material.bundle if issuing.is_issued_by(leaf.certificate, ca)]
            if not can_wait or any(map(self._is_trusted, signers)):
                self._certificate.use(leaf.pem())
        self.is_ready = True
