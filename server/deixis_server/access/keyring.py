"""Issues, checks and revokes the hub's tokens.

Tokens are held in memory, so that agents can connect while the database is down.
"""

import hashlib
import hmac
import secrets
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple, Self

from pydantic import Field

from deixis import tls
from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError, NotFoundError
from deixis.fields import Frozen, new_id
from deixis_server.access import token_record
from deixis_server.access.certificate import own_certificate, owners_token
from deixis_server.access.sign_ins import SignIns
from deixis_server.settings import Settings
from deixis_server.storage import tokens
from deixis_server.storage.database import Database
from deixis_server.storage.sessions import StoredSession
from deixis_server.storage.tokens import StoredToken, TokenRole


class Bearer(Frozen):
    id: str
    name: str
    role: TokenRole


class SignedIn(Bearer):
    sign_in: str = Field(exclude=True)


class Cookies(NamedTuple):
    """The two cookies of a sign-in.

    Browsers send cookies to every port of a PC, and so to Label Studio too. `api` is sent only to
    the API's paths. `pages` is sent to all paths, and opens only files that hold no data.
    """

    api: str
    pages: str


# The hub's own token is a setting and not a row, so that it also works with an empty or restored
# database.
OWNER = Bearer(id="", name="hub", role="admin")


class ListedToken(Bearer):
    made_at: datetime
    revoked_at: datetime | None
    unconfirmed: bool = Field(description="It came from a backup, and is refused until confirmed")

    @classmethod
    def of(cls, token: StoredToken) -> Self:
        revoked = None if token.revoked_wall_ns is None else moment(token.revoked_wall_ns)
        return cls(**token._asdict(), made_at=moment(token.made_wall_ns), revoked_at=revoked)


class IssuedToken(ListedToken):
    token: str = Field(description="It is shown only this once")


def moment(wall_ns: int) -> datetime:
    return datetime.fromtimestamp(wall_ns // SECOND_NS, UTC)


def _sha256(secret: str) -> str:
    # 160 random bits need neither salt nor a slow hash.
    return hashlib.sha256(tls.with_fingerprint(secret, "").encode(errors="replace")).hexdigest()


def _pages_cookie(api_cookie: str) -> str:
    return f"{api_cookie.partition('.')[0]}.{_sha256(api_cookie)}"


class Keyring:
    def __init__(
        self, database: Database, settings: Settings, recording: Callable[[], StoredSession | None]
    ) -> None:
        self._database = database
        self._data = settings.data_folder()
        self.certificate = own_certificate(settings)
        self.owners_token = owners_token(settings, self.certificate)
        self._owners_sha256 = _sha256(self.owners_token)
        self._sign_ins = SignIns(self._data / "sign-ins", recording)
        self._changing = threading.Lock()
        token_record.forget_move(self._data, database.id)
        # Apply the record's revocations, in case the database was restored without `deixis
        # restore`.
        self._save(*token_record.read(self._data, database.id) or ())
        for token in self._stored:
            is_admins = token.role == "admin" and token.revoked_wall_ns is None
            if token.sha256 == self._owners_sha256 and not is_admins:
                raise BadInputError(
                    f"DEIXIS_TOKEN is the token of {token.name}, and would become the hub's own, "
                    "which is an admin's. Start the hub without it, or with another."
                )

    def by_token(self, offered: str) -> Bearer | None:
        return self._by_sha256.get(_sha256(offered))

    def sign_in(self, bearer: Bearer) -> Cookies:
        api = f"{bearer.id}.{secrets.token_hex(20)}"
        self._sign_ins.begin(self._sign_in_name(pages := _pages_cookie(api)))
        return Cookies(api, pages)

    def by_cookies(self, offered: Cookies, *, for_data: bool) -> SignedIn | None:
        cookie = _pages_cookie(offered.api) if for_data else offered.pages
        bearer, name = self._by_id.get(cookie.partition(".")[0]), self._sign_in_name(cookie)
        return (
            SignedIn(**dict(bearer), sign_in=name) if bearer and self._sign_ins.use(name) else None
        )

    def sign_out(self, bearer: Bearer | None) -> None:
        if isinstance(bearer, SignedIn):
            self._sign_ins.end(bearer.sign_in)

    def _sign_in_name(self, pages_cookie: str) -> str:
        """The name is signed with the hub's token, so a new hub token signs all browsers out."""
        signed = f"{self._database.id} {pages_cookie}".encode(errors="replace")
        return hmac.new(self._owners_sha256.encode(), signed, hashlib.sha256).hexdigest()

    def holds(self, bearer: Bearer) -> bool:
        is_signed_out = isinstance(bearer, SignedIn) and not self._sign_ins.use(bearer.sign_in)
        return bearer.id in self._by_id and not is_signed_out

    def listed(self) -> list[ListedToken]:
        return [ListedToken.of(each) for each in self._stored]

    def issue(self, name: str, role: TokenRole) -> IssuedToken:
        secret = f"deixis_{secrets.token_hex(20)}"
        made = StoredToken(new_id(), name, role, _sha256(secret), time.time_ns())
        with self._changing:
            taken = [OWNER.name, *(t.name for t in self._stored if t.revoked_wall_ns is None)]
            if name.casefold() in map(str.casefold, taken):
                raise ConflictError(
                    f"A token is called {name} already. Revoke it, or choose another name."
                )
            self._save(made)
        token = tls.with_fingerprint(
            secret, self.certificate.fingerprint if self.certificate else ""
        )
        return IssuedToken(**dict(ListedToken.of(made)), token=token)

    def revoke(self, name: str) -> None:
        if name == OWNER.name:
            raise ConflictError(
                "The hub's own token is a setting. Change DEIXIS_TOKEN, or delete the file `token` "
                "in the data folder, and restart the hub."
            )
        with self._changing:
            self._save(
                self._named(name)._replace(revoked_wall_ns=time.time_ns(), unconfirmed=False)
            )

    def confirm(self, name: str) -> None:
        with self._changing:
            self._save(self._named(name)._replace(unconfirmed=False))

    def _named(self, name: str) -> StoredToken:
        for token in self._stored:
            if token.name == name and token.revoked_wall_ns is None:
                return token
        raise NotFoundError(f"No valid token is called {name!r}. See `deixis tokens list`.")

    def _save(self, *changed: StoredToken) -> None:
        with self._database.write_through() as tx:
            tokens.merge(tx, changed)
            stored = tokens.oldest_first(tx)
            token_record.write(self._data, self._database.id, stored)
        valid = [each for each in stored if each.revoked_wall_ns is None and not each.unconfirmed]
        self._stored = stored
        self._by_sha256 = {each.sha256: Bearer(**each._asdict()) for each in valid} | {
            self._owners_sha256: OWNER
        }
        self._by_id = {each.id: each for each in self._by_sha256.values()}
