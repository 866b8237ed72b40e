"""How a client knows that it is talking to the hub.

A hub that made its own certificate ends each token with the fingerprint of its public key. A client
with such a token accepts that key and no other, whatever the certificate's name and dates are.
"""

import hashlib
import os
import re
import ssl
from urllib.parse import urlsplit

from deixis.errors import BadInputError, first_line

THIS_PC = ("127.0.0.1", "localhost", "::1")
# The status with which a hub refuses plain HTTP from another PC.
UPGRADE_REQUIRED = 426
UPGRADE_STEP = (
    "The hub encrypts its traffic. Make a new token for this PC on the hub's Access page, and set "
    "it as DEIXIS_TOKEN"
)

_FINGERPRINT = re.compile(r"_tls_([0-9a-f]{32})$")


def fingerprint(certificate_der: bytes) -> str:
    """The hash of a certificate's RSA key in PKCS#1, as .NET also gives it.

    Empty for other keys.
    """
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    key = x509.load_der_x509_certificate(certificate_der).public_key()
    if not isinstance(key, RSAPublicKey):
        return ""
    return hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.PKCS1)).hexdigest()[:32]


def with_fingerprint(token: str, hubs_fingerprint: str) -> str:
    """The token with this fingerprint in place of any old one. An empty one only removes it."""
    secret = _FINGERPRINT.sub("", token.strip())
    return f"{secret}_tls_{hubs_fingerprint}" if hubs_fingerprint else secret


def secured(hub: str, token: str) -> str:
    """The address to use: a token that has a fingerprint never leaves this PC unencrypted."""
    scheme, _, rest = hub.partition("://") if "://" in hub else ("http", "", hub)
    if scheme not in ("http", "ws") or not _FINGERPRINT.search(token.strip()):
        return hub
    try:
        return hub if urlsplit(f"//{rest}").hostname in THIS_PC else f"{scheme}s://{rest}"
    except ValueError:
        return hub  # The caller refuses it.


def trust(token: str = "") -> ssl.SSLContext:
    """A context that trusts only the key that the token's fingerprint names.

    Without a fingerprint it trusts the system's authorities, DEIXIS_TLS_CA and DEIXIS_TLS_CERT.
    """
    if found := _FINGERPRINT.search(token.strip()):
        return _trusting_only(found[1])
    context = ssl.create_default_context()
    for name in ("DEIXIS_TLS_CA", "DEIXIS_TLS_CERT"):
        if path := os.environ.get(name):
            try:
                context.load_verify_locations(path)
            except OSError as error:
                raise BadInputError(
                    f"{name} must name a certificate in PEM, and {path} is none "
                    f"({first_line(error)})."
                ) from error
    # A certificate that is named is trusted, whoever signed it.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _trusting_only(expected: str) -> ssl.SSLContext:
    """The check is part of the handshake, so no library can send the token before it."""

    def check(certificate_der: bytes | None) -> None:
        try:
            is_hubs = fingerprint(certificate_der or b"") == expected
        except ValueError:
            is_hubs = False
        if not is_hubs:
            raise ssl.SSLCertVerificationError(
                ssl.SSL_ERROR_SSL,
                "its certificate is not the one that the token names; check the address, or make "
                "a new token on the hub's Access page",
            )

    class Socket(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            super().do_handshake(block)
            check(self.getpeercert(binary_form=True))

    class AsyncSocket(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            check(self.getpeercert(binary_form=True))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.sslsocket_class, context.sslobject_class = Socket, AsyncSocket
    return context


def explained(error: BaseException) -> str:
    """Why a connection failed, with the next step if the cause is the hub's encryption."""
    cause = first_line(error)
    if f"HTTP {UPGRADE_REQUIRED}" in cause:
        return UPGRADE_STEP
    if "WRONG_VERSION_NUMBER" in cause:
        return "it does not encrypt; use an http:// address, and a token that has no _tls_ part"
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return (
            f"{cause}; make a new token on the hub's Access page or, if the hub has your lab's "
            "own certificate, set DEIXIS_TLS_CA to it and use an address that it names"
        )
    return cause
