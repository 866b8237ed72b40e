"""Starts Label Studio as its own command does, with TLS, and with new secrets after a restore.

Label Studio's Python runs this file, so it imports nothing of Deixis. As on the hub, one port takes
TLS from anywhere and plain HTTP from this PC.
"""

# mypy: disable-error-code="import-not-found, misc, no-any-return"

import os
import socket
import ssl
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any
from wsgiref.util import request_uri

from label_studio import server

TLS_HANDSHAKE = b"\x16"
HANDSHAKE_S = 60


def renew_secrets() -> None:
    """A backup holds no tokens, and ops/run has made the admin a new token and password."""
    from organizations.models import Organization
    from rest_framework.authtoken.models import Token
    from users.models import User

    for user in User.objects.filter(auth_token=None):
        is_admin = user.email == os.environ["LABEL_STUDIO_USERNAME"]
        if is_admin:
            user.set_password(os.environ["LABEL_STUDIO_PASSWORD"])
            user.save()
        Token.objects.create(user=user, key=os.environ["LABEL_STUDIO_USER_TOKEN"] * is_admin)
    for organization in Organization.objects.filter(token=""):
        organization.reset_token()


def serve_tls(host: str, port: int, certificate: str) -> None:
    from django.core.servers import basehttp

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, os.environ["SERVED_KEY"])
    label_studio = basehttp.get_internal_wsgi_application()

    class Handler(basehttp.WSGIRequestHandler):
        def get_environ(self) -> dict[str, Any]:
            is_tls = isinstance(self.connection, ssl.SSLSocket)
            return {**super().get_environ(), "HTTPS": "on" if is_tls else "off"}

    class Server(basehttp.ThreadedWSGIServer):
        def finish_request(self, request: socket.socket, address: tuple[str, int]) -> None:
            with suppress(OSError):  # Such as a browser that does not trust the certificate yet.
                request.settimeout(HANDSHAKE_S)
                is_tls = request.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE
                with context.wrap_socket(request, server_side=True) if is_tls else request as own:
                    own.settimeout(None)
                    Handler(own, address, self)

    def application(environ: dict[str, Any], respond: Callable[..., object]) -> Iterable[bytes]:
        if environ["HTTPS"] == "on" or environ["REMOTE_ADDR"] in ("127.0.0.1", host):
            return label_studio(environ, respond)
        there = os.environ["SERVED_AT"] + request_uri(environ).split("/", 3)[3]
        respond("307 Temporary Redirect", [("Location", there)])
        return [b""]

    listening = Server((host, port), Handler)
    listening.set_app(application)
    listening.serve_forever()


def run(host: str, port: int) -> None:
    renew_secrets()
    if certificate := os.environ.get("SERVED_CERTIFICATE"):
        serve_tls(host, port, certificate)
    else:
        serve_plain(host, port)


serve_plain, server._app_run = server._app_run, run
server.main()
