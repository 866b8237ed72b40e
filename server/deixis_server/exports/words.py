"""Moved."""

from deixis_server.session.words import *  # noqa: F403
