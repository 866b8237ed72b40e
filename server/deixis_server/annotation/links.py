"""Signed links, for callers that have no token: annotators' browsers and Label Studio itself."""

import hashlib
import hmac

from deixis_server.storage.database import Database, get_property, set_property

CLIP_PATH = "/media/clips/{task_id}.wav"
UTTERANCE_PATH = "/media/utterances/{task_id}/{version}.wav"
VIEWS_PATH = "/media/utterances/{task_id}/{version}.png"
WEBHOOK_PATH = "/api/v1/label-studio/webhook"
WEBHOOK_HEADER = "X-Deixis-Signature"


def sign(database: Database, subject: str) -> str:
    """Never expires: on a dead link Label Studio still lets the unheard text be submitted."""
    return hmac.new(database.link_secret.encode(), subject.encode(), hashlib.sha256).hexdigest()[
        :32
    ]


def is_signed(database: Database, subject: str, signature: str) -> bool:
    return hmac.compare_digest(sign(database, subject).encode(), signature.encode())


def clip_url(database: Database, hub_url: str, task_id: str) -> str:
    return signed_url(database, hub_url, CLIP_PATH.format(task_id=task_id))


def signed_url(database: Database, hub_url: str, path: str) -> str:
    # Label Studio adds a parameter of its own to any link that has no `sig`.
    return f"{hub_url}{path}?sig={sign(database, path)}"


def publish_hub_url(database: Database, url: str) -> None:
    """Workers take the hub's address from here, so that it is set in one place."""
    with database.write() as tx:
        set_property(tx, "hub_url", url)


def hub_url(database: Database) -> str:
    with database.read() as tx:
        return get_property(tx, "hub_url")


def note_webhook(database: Database, moment: str) -> None:
    with database.write() as tx:
        set_property(tx, "webhook_heard", moment)


def last_webhook(database: Database) -> str:
    with database.read() as tx:
        return get_property(tx, "webhook_heard")
