"""The keys, certificates and kubeconfigs of one sandbox."""

import base64
import json
import os
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from modelpact.sandbox.cluster.directory import AUTHORITY

LIFETIME = timedelta(days=365)
_UNUSED_KEY_USAGES = (
    *("content_commitment", "key_agreement"),
    *("key_encipherment", "data_encipherment", "encipher_only", "decipher_only"),
)


@dataclass(frozen=True)
class KeyPair:
    """The files of a certificate and its private key."""

    certificate: Path
    key: Path

    @property
    def credentials(self) -> dict[str, str]:
        return {"client-certificate-data": _base64(self.certificate), "client-key-data": _base64(self.key)}


class CertificateAuthority:
    """Issues certificates, and writes them into a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={AUTHORITY}")
        unused = dict.fromkeys(_UNUSED_KEY_USAGES, False)
        usage = x509.KeyUsage(digital_signature=True, key_cert_sign=True, crl_sign=True, **unused)
        builder = (
            self._builder(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)
        )
        self.certificate = self._sign("ca", builder)

    def client(self, name: str, subject: str) -> KeyPair:
        """Issue a client certificate. Kubernetes takes its CN for the user, and its O for the group."""
        return self._issue(name, subject, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))

    def server(self, name: str, addresses: Sequence[str] = ("127.0.0.1",)) -> KeyPair:
        """Issue a serving certificate for these addresses and localhost."""
        hosts = [*(x509.IPAddress(ip_address(host)) for host in addresses), x509.DNSName("localhost")]
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        return self._issue(name, f"CN={name}", usage, x509.SubjectAlternativeName(hosts))

    def key(self, name: str) -> Path:
        """Write a new private key that has no certificate."""
        return self._save(name, ec.generate_private_key(ec.SECP256R1()))

    def tls(self, identity: KeyPair, purpose: ssl.Purpose) -> ssl.SSLContext:
        """Return a context that presents `identity`, and accepts only peers that this authority signed."""
        context = ssl.create_default_context(purpose, cafile=self.certificate)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(identity.certificate, identity.key)
        return context

    def kubeconfig(self, path: Path, server: str, credentials: dict[str, str]) -> Path:
        """Write a kubeconfig that trusts this authority."""
        cluster = {"server": server, "certificate-authority-data": _base64(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": credentials}],
        }
        return _write_private(path, json.dumps(config, indent=2).encode())

    def _issue(self, name: str, subject: str, *extensions: x509.ExtensionType) -> KeyPair:
        key = ec.generate_private_key(ec.SECP256R1())
        builder = self._builder(x509.Name.from_rfc4514_string(subject), key)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return KeyPair(self._sign(name, builder), self._save(name, key))

    def _builder(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        start = datetime.now(UTC) - timedelta(hours=1)
        serial = x509.random_serial_number()
        # Python 3.13 refuses a chain without key identifiers.
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder(self._name, subject, key.public_key(), serial, start, start + LIFETIME)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(issuer, critical=False)
        )

    def _sign(self, name: str, builder: x509.CertificateBuilder) -> Path:
        certificate = builder.sign(self._key, hashes.SHA256())
        return _write_private(self._folder / f"{name}.crt", certificate.public_bytes(Encoding.PEM))

    def _save(self, name: str, key: ec.EllipticCurvePrivateKey) -> Path:
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        return _write_private(self._folder / f"{name}.key", pem)


def _write_private(path: Path, content: bytes) -> Path:
    path.unlink(missing_ok=True)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
    return path


def _base64(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()
