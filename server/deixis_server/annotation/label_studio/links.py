"""Signed links, for callers that have no token: annotators' browsers and Label Studio itself."""

import hashlib
import hmac
import re
import time

from deixis_server.storage.database import Database, get_property, set_property

CLIP_PATH = "/media/clips/{task_id}.wav"
UTTERANCE_PATH = "/media/utterances/{task_id}/{version}.wav"
VIEWS_PATH = "/media/utterances/{task_id}/{version}.png"
WEBHOOK_PATH = "/api/v1/label-studio/webhook"
WEBHOOK_HEADER = "X-Deixis-Signature"

DAY_S = 86_400
LIFETIME_S = 28 * DAY_S
# Label Studio lets annotators submit a task whose audio link is dead. So links are renewed early,
# and stay valid even if no worker runs for three weeks.
_RENEWED_AFTER_S = 7 * DAY_S
# Links from earlier versions have no expiry date. This property stores when they all expire.
_UNDATED_UNTIL = "undated_links_expire"


def now_s() -> int:
    return int(time.time())


def sign(database: Database, subject: str) -> str:
    return hmac.new(database.link_secret.encode(), subject.encode(), hashlib.sha256).hexdigest()[
        :32
    ]


def is_signed(database: Database, subject: str, signature: str) -> bool:
    return hmac.compare_digest(sign(database, subject).encode(), signature.encode())


def signed_url(database: Database, hub_url: str, path: str, expires_s: int | None = None) -> str:
    dated = f"{path}?expires={expires_s or now_s() + LIFETIME_S}"
    # Label Studio adds a parameter of its own to any link that has no `sig`.
    return f"{hub_url}{dated}&sig={sign(database, dated)}"


def is_fresh(database: Database, hub_url: str, path: str, link: object) -> bool:
    """False if the link is due for renewal, or if the hub's address or secret has changed."""
    dated = re.search(r"\?expires=(\d{1,12})&", str(link))
    expires_s = int(dated[1]) if dated else 0
    age_s = now_s() + LIFETIME_S - expires_s
    return abs(age_s) < _RENEWED_AFTER_S and link == signed_url(database, hub_url, path, expires_s)


def why_refused(database: Database, path: str, expires: str, signature: str) -> str | None:
    if not is_signed(database, f"{path}?expires={expires}" if expires else path, signature):
        return "The signature is missing, or not this hub's."
    with database.read() as tx:
        expires = expires or get_property(tx, _UNDATED_UNTIL)
    if now_s() > int(expires or 0):
        return "This link has expired. Check that `deixis worker` runs, and open the task again."
    return None


def publish_hub_url(database: Database, url: str) -> None:
    """Workers take the hub's address from here, so that it is set in one place."""
    with database.write() as tx:
        set_property(tx, "hub_url", url)
        if not get_property(tx, _UNDATED_UNTIL):
            set_property(tx, _UNDATED_UNTIL, str(now_s() + LIFETIME_S))


def hub_url(database: Database) -> str:
    with database.read() as tx:
        return get_property(tx, "hub_url")


def note_webhook(database: Database, moment: str) -> None:
    with database.write() as tx:
        set_property(tx, "webhook_heard", moment)


def last_webhook(database: Database) -> str:
    with database.read() as tx:
        return get_property(tx, "webhook_heard")
