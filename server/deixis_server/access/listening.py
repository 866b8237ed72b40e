"""Checks a server's TLS certificate and opens its port, before the server starts."""

import socket
import ssl

from deixis.errors import BadInputError, ConflictError, first_line
from deixis_server.settings import Settings


def check_tls(settings: Settings) -> None:
    if not (settings.tls_cert or settings.tls_key):
        return
    try:
        # With an empty password, an encrypted key fails here instead of prompting for one.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(settings.tls_cert or "", settings.tls_key, password="")
    except OSError as error:
        raise BadInputError(
            "DEIXIS_TLS_CERT and DEIXIS_TLS_KEY must name a certificate and its key, in PEM and "
            f"with no password ({first_line(error)}). See docs/access.md."
        ) from error


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except OSError as error:
        raise ConflictError(
            f"Cannot listen on {host}:{port}: {first_line(error)}. "
            "Stop what uses the port, or choose another with --port."
        ) from error
