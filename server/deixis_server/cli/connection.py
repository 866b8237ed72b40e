"""What the commands that talk to a hub share."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from deixis.settings import hub_token

if TYPE_CHECKING:
    from deixis.client import Client, Progress


# The client is imported late, so that commands that do not need it start quickly.
def connect(hub: str | None) -> "Client":
    from deixis.client import Client

    return Client(hub, hub_token())


def showing(title: str) -> AbstractContextManager["Progress"]:
    from deixis.client import progress

    return progress.showing(title)
