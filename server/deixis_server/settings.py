"""Settings of hub and worker. Each is read from `DEIXIS_<NAME>` unless a flag gives it."""

import ipaddress
import os
import re
import secrets
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, SecretStr, StringConstraints, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from deixis.errors import BadInputError, describe_invalid
from deixis.settings import DEFAULT_PORT, checked_token

# Whisper writes in the style of its prompt, so this one has fillers and repetitions.
VERBATIM_PROMPT = (
    "Um, okay, so, uh, we we moved the, the chair over there, and, um, you know, it's uh, "
    "it's kind of like, hmm, yeah."
)


def _web_address(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError(f"{url!r} must start with http:// or https://")
    return url.rstrip("/")


def _host(address: str) -> str:
    if not address.replace(".", "").replace("-", "").isalnum() or address == "0.0.0.0":
        raise ValueError(
            f"{address!r} must be the name or IPv4 address by which other PCs reach this one, "
            "such as 192.168.1.10"
        )
    return address


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"


def _size(text: str) -> str:
    if not re.fullmatch(r"\s*[1-9]\d{0,3}\s*[xX\u00d7]\s*[1-9]\d{0,3}\s*", text):
        raise ValueError(f"{text!r} must be as in 640x480")
    return text


def _token(token: SecretStr) -> SecretStr:
    return SecretStr(checked_token(token.get_secret_value()))


Url = Annotated[str, AfterValidator(_web_address)]
Token = Annotated[SecretStr, AfterValidator(_token)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DEIXIS_", env_ignore_empty=True, frozen=True)

    data: Path = Path("deixis-data")
    database_url: SecretStr | None = None
    token: Token | None = None
    rig: Path | None = None
    port: int = Field(default=DEFAULT_PORT, ge=1, le=65535)
    address: Annotated[str, AfterValidator(_host)] = "127.0.0.1"
    bind: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    plain_http: bool = False
    games: Path | None = None

    worker_name: Annotated[str, StringConstraints(max_length=100)] | None = None
    whisper_model: str = "openai/whisper-small"
    language: str = "en"
    prompt: str = VERBATIM_PROMPT
    glossary: Path | None = None
    aligner_model: str = "facebook/wav2vec2-base-960h"
    live_transcription: bool = False
    models: Path | None = None
    blender: str = "blender"
    view_size: Annotated[str, AfterValidator(_size)] = "640x480"
    view_fov_deg: float | None = Field(default=None, ge=1, le=170)

    llm_url: Url | None = None
    llm_model: str | None = None
    llm_key: Token | None = None
    llm_timeout_s: float = Field(default=60, gt=0)

    label_studio_url: Url | None = None
    label_studio_public_url: Url | None = None
    label_studio_token: Token | None = None
    webhook_hub_url: Url | None = None
    poll_interval_s: float = Field(default=15, gt=0)
    twice_share: float = Field(default=0.1, ge=0, le=1)

    @property
    def makes_certificate(self) -> bool:
        return not (self.tls_cert or self.plain_http or _is_loopback(self.address))

    @property
    def public_url(self) -> str:
        scheme = "https" if self.tls_cert or self.makes_certificate else "http"
        return f"{scheme}://{self.address}:{self.port}"

    @property
    def local_url(self) -> str:
        """How a process on the hub's own PC reaches it."""
        if self.tls_cert:
            return self.public_url  # The certificate names that address.
        host = "127.0.0.1" if self.bind_host == "0.0.0.0" else self.bind_host
        return f"http://{host}:{self.port}"

    @property
    def bind_host(self) -> str:
        """Loopback only, until the hub is given an address on the lab's network."""
        if self.bind:
            return self.bind
        if not _is_loopback(self.address):
            return "0.0.0.0"
        return "127.0.0.1" if self.address == "localhost" else self.address

    def data_folder(self) -> Path:
        try:
            self.data.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInputError(
                f"Cannot use {self.data} for data: {error.strerror}. Choose another with --data."
            ) from error
        return self.data.resolve()

    def store_url(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.data_folder() / 'deixis.sqlite'}"

    def admin_token(self) -> str:
        """A token that the hub makes is saved, so that links and agents work after a restart."""
        if self.token:
            return self.token.get_secret_value()
        path = self.data_folder() / "token"
        if not (path.exists() and path.read_text().strip()):
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                file.write(secrets.token_hex(20))
        return path.read_text().strip()


def load_settings(**flags: Any) -> Settings:
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise BadInputError(
            f"Bad setting {describe_invalid(error.errors())}. See docs/settings.md."
        ) from error
