"""The certificate being served, replaceable while connections are open."""

import logging
import ssl
import tempfile
import time
from pathlib import Path

from webhook.errors import PodkeelError
from webhook.tls.issuing import Pem, bundle_pem, read_bundle

logger = logging.getLogger(__name__)


class ServingCertificate:
    """Each pair gets a context of its own: loading a bad one into a live context breaks it."""

    def __init__(self, client_ca: Path | None = None) -> None:
        self._client_ca_file = client_ca
        self._client_ca = _read(client_ca) if client_ca else b""
        self._current = self._new_context()
        self.pem: Pem | None = None
        self.expires_at = 0.0

    def listening_context(self) -> ssl.SSLContext:
        def choose(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
            connection.context = self._current

        context = self._new_context()
        context.sni_callback = choose
        return context

    def use(self, pem: Pem) -> None:
        """Serve this pair to new connections. Raises, changing nothing, if it is unusable."""
        chain = read_bundle(pem.chain)
        if not chain:
            raise PodkeelError("tls.crt holds no PEM certificate")
        expires_at = chain[0].not_valid_after_utc.timestamp()
        if expires_at < time.time() < self.expires_at:
            raise PodkeelError("tls.crt has expired")
        context = self._new_context()
        # The ssl module loads keys only from files.
        with tempfile.NamedTemporaryFile() as file:
            file.write(pem.chain + b"\n" + pem.key)
            file.flush()
            try:
                context.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise PodkeelError("tls.key is not the unencrypted key of tls.crt") from None
        self._current, self.pem, self.expires_at = context, pem, expires_at
        logger.info("serving a certificate that expires %s", chain[0].not_valid_after_utc)

    def poll_client_ca(self) -> None:
        try:
            found = _read(self._client_ca_file) if self._client_ca_file else b""
        except PodkeelError:
            return
        if found != self._client_ca and read_bundle(found) and self.pem:
            self._client_ca = found
            self.use(self.pem)

    def _new_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        # A resumed session would outlive a change of certificate or client CA.
        context.num_tickets = 0
        context.options |= ssl.OP_NO_TICKET
        if self._client_ca_file:
            authorities = read_bundle(self._client_ca)
            if not authorities:
                raise PodkeelError(f"{self._client_ca_file} holds no PEM certificate")
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=bundle_pem(authorities).decode())
        return context


class CertificateFolder:
    """Follows tls.crt and tls.key in a folder, such as a mounted Secret."""

    def __init__(self, folder: Path, certificate: ServingCertificate) -> None:
        self._folder = folder
        self._certificate = certificate
        self._last_problem = ""
        self._load()

    def poll(self) -> None:
        problem = ""
        try:
            self._load()
        except PodkeelError as error:
            problem = str(error)
            if problem != self._last_problem:
                logger.error("keeping the current certificate: %s", problem)
        self._last_problem = problem

    def _load(self) -> None:
        pem = Pem(_read(self._folder / "tls.crt"), _read(self._folder / "tls.key"))
        try:
            if pem != self._certificate.pem:
                self._certificate.use(pem)
        except PodkeelError as error:
            raise PodkeelError(f"{self._folder}: {error}") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PodkeelError(f"{path}: {error.strerror}") from None
