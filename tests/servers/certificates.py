"""A private certificate authority, and a certificate from it for 127.0.0.1 or for a name."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


@dataclass
class Authority:
    pem: str
    context: ssl.SSLContext
    # The one certificate, which serves for a client too.
    certificate: str
    key: str


def authority(folder, name=None):
    root, leaf = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())

    def issue(subject, key, extension):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=test authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=1),
        )
        return (
            builder.add_extension(extension, critical=True)
            .sign(root, hashes.SHA256())
            .public_bytes(Encoding.PEM)
        )

    names = x509.SubjectAlternativeName(
        [x509.DNSName(name) if name else x509.IPAddress(ip_address("127.0.0.1"))]
    )
    chain = folder / "server.pem"
    certificate = issue("server", leaf, names).decode()
    key = leaf.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    chain.write_text(certificate + key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain)
    pem = issue("test authority", root, x509.BasicConstraints(True, None)).decode()
    return Authority(pem, context, certificate, key)
