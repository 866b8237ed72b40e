"""Makes and checks a study's links.

They are signed, so they need no storage and cannot be guessed.
"""

import hmac
import re
import secrets
from pathlib import Path

from deixis.errors import BadInputError, NotFoundError
from deixis_server.experiments.run_folders import save

_PERSON = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_SECRET = "secret"


def make_secret(folder: Path) -> None:
    if not (path := folder / _SECRET).exists():
        save(path, secrets.token_hex(32))
        path.chmod(0o600)


class Links:
    def __init__(self, folder: Path) -> None:
        if not (folder / _SECRET).is_file():
            raise NotFoundError(
                f"{folder} is not a study. Begin it with `deixis eval study serve`."
            )
        self._secret = (folder / _SECRET).read_bytes().strip()

    def entry(self) -> str:
        return f"s/{self._signature('')}"

    def personal(self, person: str) -> str:
        if not _PERSON.fullmatch(person):
            raise BadInputError(
                f"{person[:70]!r} is not a participant id. Use up to 64 letters, digits, - and _."
            )
        return f"p/{person}/{self._signature(person)}/"

    def check(self, person: str, signature: str) -> None:
        """Raise if a link's signature is wrong. For the entry link, `person` is empty."""
        if not hmac.compare_digest(signature.encode(), self._signature(person).encode()):
            raise NotFoundError("This link is not valid. Open the whole link that you were given.")

    def _signature(self, person: str) -> str:
        return hmac.new(self._secret, person.encode(), "sha256").hexdigest()[:32]
