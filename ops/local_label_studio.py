"""A Label Studio on this machine, with one account and nothing calling out."""

import os
import secrets
import subprocess
import urllib.request
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from deixis import tls

ROOT = Path(__file__).resolve().parents[1]
USERNAME = "admin@deixis.localhost"


@cache
def opener(token: str = "") -> urllib.request.OpenerDirector:
    secure = urllib.request.HTTPSHandler(context=tls.trust(token))
    return urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)


def answers(url: str) -> bool:
    try:
        with opener().open(url, timeout=2):
            return True
    except OSError:
        return False


class Tls(NamedTuple):
    address: str
    certificate_file: Path
    key_file: Path | None


@dataclass(frozen=True)
class LocalLabelStudio:
    data: Path
    port: int
    bind: str = "127.0.0.1"
    tls: Tls | None = None

    @property
    def url(self) -> str:
        """For this PC."""
        return f"http://{'127.0.0.1' if self.bind == '0.0.0.0' else self.bind}:{self.port}"

    @property
    def token(self) -> str:
        return self._secret("token", 20)

    @property
    def password(self) -> str:
        return self._secret("password", 8)

    def _secret(self, name: str, size: int) -> str:
        """Label Studio takes these at its first start only, so they are kept beside its data."""
        path = self.data / name
        if not path.exists():
            self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(secrets.token_hex(size))
        return path.read_text()

    def is_ready(self) -> bool:
        return answers(f"{self.url}/health")

    def start(self, log: IO[bytes]) -> "subprocess.Popen[bytes]":
        settings = {
            "BASE_DATA_DIR": str(self.data.resolve()),
            "USERNAME": USERNAME,
            "PASSWORD": self.password,
            "USER_TOKEN": self.token,
            "DISABLE_SIGNUP_WITHOUT_LINK": "true",
            "COLLECT_ANALYTICS": "false",
            "SENTRY_DSN": "",
            "FRONTEND_SENTRY_DSN": "",
            "LATEST_VERSION_CHECK": "false",
            "FEATURE_FLAGS_OFFLINE": "true",
            "SSRF_PROTECTION_ENABLED": "false",  # It would refuse the hub's webhook.
            "DEBUG": "false",
        }
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        environment |= {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
        # Its tips panel has the server fetch from GitHub, and has no switch. With a proxy that
        # cannot exist, the request fails before any connection is made.
        environment["https_proxy"] = "none://"
        if self.tls:
            environment |= {
                "LABEL_STUDIO_SESSION_COOKIE_SECURE": "1",
                "SERVED_AT": f"https://{self.tls.address}:{self.port}/",
                "SERVED_CERTIFICATE": str(self.tls.certificate_file.resolve()),
                "SERVED_KEY": str((self.tls.key_file or self.tls.certificate_file).resolve()),
            }
        command = [str(ROOT / ".local/label-studio/bin/python"), "-P"]
        command += [str(ROOT / "ops/label_studio_server.py"), "start", "--no-browser"]
        command += ["--internal-host", self.bind, "--port", str(self.port)]
        command += ["--enable-legacy-api-token"]
        return subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
