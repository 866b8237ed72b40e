"""Moved."""

from deixis_server.session.references import *  # noqa: F403
