"""Makes and renews the TLS certificate of a hub that has an address on the lab's network.

Tokens carry the fingerprint of the hub's key, which never changes. Browsers need a certificate
authority that users can install. The authority's key signs only this certificate and is never
saved, so nobody can use it to imitate another site.
"""

import ipaddress
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from deixis import tls
from deixis.errors import BadInputError, first_line
from deixis_server.access.private_files import write_private
from deixis_server.settings import Settings

FOLDER = "tls"
# Apple's systems refuse a certificate that is valid for over 825 days.
_VALID, _RENEWED_BEFORE = timedelta(days=820), timedelta(days=60)


class Certificate(NamedTuple):
    chain_file: Path
    key_file: Path
    fingerprint: str
    authority_der: bytes
    authority_sha256: str


def own_certificate(settings: Settings, now: datetime | None = None) -> Certificate | None:
    """Return the hub's certificate, or None if it needs none.

    The certificate is renewed when the address changes, or shortly before it expires.
    """
    if not settings.makes_certificate:
        return None
    now, folder = now or datetime.now(UTC), settings.data_folder() / FOLDER
    chain_file, key_file = folder / "hub.pem", folder / "hub.key"
    try:
        key, name = _key(key_file), _name(settings.address)
        if not _is_still_valid(chain_file, key, name, now):
            chain = _issue(key, name, now)
            write_private(chain_file, b"".join(each.public_bytes(Encoding.PEM) for each in chain))
        hubs, authority = x509.load_pem_x509_certificates(chain_file.read_bytes())
    except OSError as error:
        raise BadInputError(
            f"Cannot keep the hub's certificate in {folder}: {first_line(error)}. Check the "
            "folder's permissions, and the room on its disk."
        ) from error
    return Certificate(
        chain_file,
        key_file,
        tls.fingerprint(hubs.public_bytes(Encoding.DER)),
        authority.public_bytes(Encoding.DER),
        authority.fingerprint(hashes.SHA256()).hex(),
    )


def owners_token(settings: Settings, certificate: Certificate | None) -> str:
    """Return the hub's own token with the certificate's fingerprint.

    The file `token` gets the fingerprint too, because people copy the token from there.
    """
    token = tls.with_fingerprint(
        kept := settings.admin_token(), certificate.fingerprint if certificate else ""
    )
    if token != kept and not settings.token:
        write_private(settings.data_folder() / "token", token.encode())
    return token


def _key(path: Path) -> rsa.RSAPublicKey:
    if not path.exists():
        made = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        form = serialization.PrivateFormat.PKCS8
        write_private(path, made.private_bytes(Encoding.PEM, form, serialization.NoEncryption()))
    with suppress(ValueError, TypeError):
        key = serialization.load_pem_private_key(path.read_bytes(), password=None).public_key()
        if isinstance(key, rsa.RSAPublicKey):
            return key
    raise BadInputError(
        f"{path} is not the key that the hub made. Delete it to get a new key, and then make a new "
        "token for each PC."
    )


def _name(address: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(address))
    except ValueError:
        return x509.DNSName(address.encode("idna").decode())


def _is_still_valid(
    path: Path, key: rsa.RSAPublicKey, name: x509.GeneralName, now: datetime
) -> bool:
    try:
        hubs, _authority = x509.load_pem_x509_certificates(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    return (
        hubs.public_key() == key
        and name in hubs.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        and hubs.not_valid_before_utc <= now < hubs.not_valid_after_utc - _RENEWED_BEFORE
    )


def _issue(key: rsa.RSAPublicKey, name: x509.GeneralName, now: datetime) -> list[x509.Certificate]:
    signer = ec.generate_private_key(ec.SECP256R1())

    def titled(text: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])

    issuer = titled(f"Deixis hub, {now:%Y-%m-%d %X}")
    signed = (
        x509.CertificateBuilder()
        .issuer_name(issuer)
        .not_valid_before(now - timedelta(days=2))  # A lab PC's clock may be behind.
        .not_valid_after(now + _VALID)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    hubs = (
        signed.subject_name(titled("Deixis hub"))
        .public_key(key)
        .add_extension(x509.SubjectAlternativeName([name]), False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
    )
    uses = [False] * 5 + [True] + [False] * 3  # The sixth key usage is signing certificates.
    authority = (
        signed.subject_name(issuer)
        .public_key(signer.public_key())
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), True)
        .add_extension(x509.KeyUsage(*uses), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(signer.public_key()), False)
    )
    return [
        each.serial_number(x509.random_serial_number()).sign(signer, hashes.SHA256())
        for each in (hubs, authority)
    ]
