"""A blocking client for researchers. See docs/client.md."""

from deixis.client.builds import Progress
from deixis.client.hub import Client
from deixis.client.models import Stream, Target, View
from deixis.client.rows import Rows
from deixis.client.series import Series, Window
from deixis.client.session import Session
from deixis.models import BuildStatus, Reference, Utterance, Word

__all__ = [
    "BuildStatus",
    "Client",
    "Progress",
    "Reference",
    "Rows",
    "Series",
    "Session",
    "Stream",
    "Target",
    "Utterance",
    "View",
    "Window",
    "Word",
]
