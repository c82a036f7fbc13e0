"""Makes and reads certificates and their keys."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# An API server whose clock is behind must still accept a certificate made just now.
_BACKDATING = timedelta(hours=1)


class Pem(NamedTuple):
    chain: bytes
    key: bytes


class Pair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    def pem(self) -> Pem:
        key = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return Pem(bundle_pem([self.certificate]), key)


def bundle_pem(certificates: Sequence[x509.Certificate]) -> bytes:
    return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in certificates)


def read_bundle(pem: bytes) -> list[x509.Certificate]:
    """Empty if the text is corrupt."""
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        return []


def read_pair(pem: Pem) -> Pair | None:
    """The first certificate with its key; None if either is corrupt or they do not match."""
    try:
        certificate = x509.load_pem_x509_certificates(pem.chain)[0]
        key = serialization.load_pem_private_key(pem.key, password=None)
        if (
            isinstance(key, ec.EllipticCurvePrivateKey)
            and key.public_key() == certificate.public_key()
        ):
            return Pair(certificate, key)
    except ValueError, TypeError, UnsupportedAlgorithm:
        pass
    return None


def issued_at(certificate: x509.Certificate) -> datetime:
    return certificate.not_valid_before_utc + _BACKDATING


def is_valid(certificate: x509.Certificate, now: datetime) -> bool:
    return certificate.not_valid_before_utc <= now < certificate.not_valid_after_utc


def is_issued_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except ValueError, TypeError, InvalidSignature:
        return False
    return True


def dns_names(certificate: x509.Certificate) -> list[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound, ValueError:
        return []
    return names.value.get_values_for_type(x509.DNSName)


def _builder(
    name: str, key: ec.EllipticCurvePrivateKey, now: datetime, until: datetime, is_ca: bool
) -> tuple[x509.CertificateBuilder, x509.Name]:
    serial = x509.random_serial_number()
    # Old and new CAs share a bundle, where distinct subjects keep verifiers from mixing them up.
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"{name} {serial % 2**32:08x}")])
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .serial_number(serial)
        .public_key(key.public_key())
        .not_valid_before(now - _BACKDATING)
        .not_valid_after(until)
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
    return builder, subject


def new_authority(now: datetime, seconds: float) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    builder, subject = _builder("podkeel CA", key, now, now + timedelta(seconds=seconds), True)
    return Pair(builder.issuer_name(subject).sign(key, hashes.SHA256()), key)


def new_leaf(authority: Pair, hosts: Sequence[str], now: datetime, seconds: float) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    until = min(now + timedelta(seconds=seconds), authority.certificate.not_valid_after_utc)
    builder, _ = _builder("podkeel", key, now, until, False)
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key())
    certificate = (
        builder.issuer_name(authority.certificate.subject)
        .add_extension(signer, critical=False)
        .add_extension(x509.SubjectAlternativeName(map(_host_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(authority.key, hashes.SHA256())
    )
    return Pair(certificate, key)


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def throwaway_pair() -> Pem:
    now, year = datetime.now(UTC), 365 * 86400
    return new_leaf(new_authority(now, year), ["localhost", "127.0.0.1", "::1"], now, year).pem()
