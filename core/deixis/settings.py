"""The settings that hub, agents and commands share: the hub's default address, and the token."""

import os

from deixis.errors import BadInputError

DEFAULT_PORT = 8420
LOCAL_HUB = f"http://127.0.0.1:{DEFAULT_PORT}"


def checked_token(token: str) -> str:
    """Raises ValueError, so that pydantic can use it as a validator."""
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("must be plain ASCII, because it is sent in an HTTP header")
    return token


def hub_token() -> str:
    if not (token := os.environ.get("DEIXIS_TOKEN")):
        raise BadInputError(
            "Set DEIXIS_TOKEN to the token of this PC or person. An admin makes one on the hub's "
            "Access page. The hub's own token is in the file `token` in its data folder."
        )
    try:
        return checked_token(token)
    except ValueError as error:
        raise BadInputError(f"Bad setting token: {error}. Check DEIXIS_TOKEN.") from error
