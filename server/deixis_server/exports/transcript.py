"""Moved."""

from deixis_server.session.transcript import *  # noqa: F403
